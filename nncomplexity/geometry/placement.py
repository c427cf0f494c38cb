"""The rules that turn `--input`, `--block` and the rest into one call and its divisor (docs/geometry.md)."""

from math import ceil, floor
from typing import NamedTuple

from msgspec.structs import replace

from nncomplexity.geometry.pictures import CHROMA_OF_CHANNELS, Image, output_picture
from nncomplexity.geometry.ratios import ONE, Ratios
from nncomplexity.geometry.runs import Run, Runner
from nncomplexity.geometry.shapes import Inputs
from nncomplexity.graph import Graph, Shape
from nncomplexity.graph.model import Model, ShapeError
from nncomplexity.options import Chroma, Settings
from nncomplexity.report.geometry import Geometry
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

TRIAL = Size(256, 256)
AXES = (0, 1)
MOST_PADDED = 1.25
"""A fixed size that is further above the picture's is a block, not the padded picture."""
MOST_SKEWED = 1.3
"""A stated shape whose proportions are further from the picture's is a patch."""
NO_PICTURE = (
    "Per-pixel figures are withheld, because neither the first input nor an output is a picture. "
    "Say what one call covers: --pack N (luma samples along one side of an input position), "
    "--shape with the input for the whole picture, in its proportions, or for a fixed-size model "
    "--block WxH (one call a block)."
)


class Placement(NamedTuple):
    graph: Graph
    shapes: dict[str, Shape]
    geometry: Geometry
    gap: str | None = None
    """Why per-picture figures are withheld, if they were asked for."""


def place(model: Model, options: Settings) -> Placement:
    return _Placer(model, options).place()


class _Placer:
    def __init__(self, model: Model, options: Settings) -> None:
        self.options, self.name = options, model.name
        self.inputs = Inputs(model.inputs, options)
        self.runner = Runner(model, self.inputs)
        self.picture = options.input
        self.block = options.block
        self.margin = 2 * options.extension
        lead = self.inputs.lead
        is_first = lead is not None and lead is self.inputs.templates[0]
        self.input_chroma = CHROMA_OF_CHANNELS.get(lead.channels) if lead and is_first else None
        self.unit = Ratios.of(options.pack or 1)
        """Luma samples of the `--input` picture for each position of the input."""
        self.scale = ONE
        self.output_unit = ONE
        """Samples of the picture that divides for each position of the output."""
        self.assumptions: list[str] = []

    def place(self) -> Placement:
        core = self.block or self.picture
        if self.inputs.is_open and core is None:
            raise InputError(
                f"{self.name} has an open height and width. Give the picture with --input, such as "
                "--input 3840x2160, or an input's full shape with --shape, such as --shape 1x3x64x64."
            )
        if self.options.pad_to and core is None:
            raise InputError("--pad-to pads a picture or a block. Give one with --input or --block.")
        run = self._first_run(core)
        image = self._dividing_image(run)
        is_sized = bool(self.input_chroma or self.inputs.has_formula or (self.options.pack and run.size))
        if image:
            self._measure(run, image)
        elif not is_sized:
            return self._without_pictures(run)
        is_final = self.inputs.is_open and is_sized and self.unit.across == (self.options.pack or 1)
        if core and not is_final:
            run = self._covering(core, run, image)
        return self._divide(run, image and run.image(image.position))

    def _extended(self, core: Size) -> Size:
        return Size(core.width + self.margin, core.height + self.margin)

    def _first_run(self, core: Size | None) -> Run:
        """A run that shows what the outputs are. For most open models it is the final one."""
        if core is None or not self.inputs.is_open:
            return self.runner.own()
        if not (self.input_chroma or self.inputs.has_formula or self.options.pack):
            try:  # A latent decoder would make a huge picture from an input of the picture's size.
                return self.runner.at(TRIAL)
            except ShapeError:
                pass
        return self.runner.padded(self._extended(core), self.unit, self.options.pad_to)

    def _output_picture(self, run: Run) -> Image | None:
        lead = self.inputs.lead
        size = Size(*(run.shapes[lead.name][axis] for axis in lead.side_axes)) if lead else None
        return output_picture(run.images, size if self.input_chroma else None)

    def _dividing_image(self, run: Run) -> Image | None:
        if self.options.per == "input" and (self.input_chroma or self.options.pack):
            return None
        image = self._output_picture(run)
        if image is None and self.options.per == "output":
            image = max(run.images, key=lambda each: each.size.area, default=None)
            if image is None and all(tensor.shape is not None for tensor in run.graph.outputs):
                raise InputError(f"--per output needs an image-shaped output, and {self.name} has none.")
            return image and image._replace(channels=0)
        return image

    def _measure(self, run: Run, image: Image) -> None:
        """Sets the units and the scale from how the output picture follows the input."""
        self.output_unit = Ratios.of(image.pack)
        if run.size is None:
            return
        slope = self.runner.slope(run, image, self._core_share(run.size))
        reach = slope.times(self.output_unit)
        if self.options.pack and max(reach) < self.options.pack:
            # The output is packed as the input is, like one chroma plane.
            self.output_unit, reach = self.unit.over(slope), self.unit
        if self.input_chroma or self.inputs.has_formula:
            self.scale = reach.over(self.unit)
        else:
            self.unit = reach
            if reach != ONE:
                self.assumptions.append(
                    f"The output is the picture, so one input position is {reach} luma samples."
                )
        if self.scale != ONE:
            self.assumptions.append(f"The output is {self.scale} times the input, and divides (see --per).")

    def _core_share(self, size: Size) -> Ratios:
        core = self.block or (self.picture if self.inputs.is_open else None)
        core = core or Size(*(max(side - self.margin, 1) for side in self.unit.times(size).size))
        return Ratios.of(core).over(self._extended(core))

    def _covering(self, core: Size, first: Run, image: Image | None) -> Run:
        """The run that covers `core`. A fixed model that cannot be resized stays at its own size."""
        wanted = self._extended(core)
        if image and first.size and not self.input_chroma:
            # The output is what is sized, so a border that the model crops has to be read as well.
            made, read = self.output_unit.times(image.size), self.unit.times(first.size)
            wanted = Size(*(max(wanted[a], ceil(core[a] + read[a] - made[a])) for a in AXES))
        if self.inputs.is_open:
            final = self.runner.padded(wanted, self.unit, self.options.pad_to)
            if image:
                self.runner.require_growth(first, final, image.position)
            return final
        run = self.runner.resized(wanted, self.unit, self.options.pad_to)
        if run and run is not first:
            self.assumptions.append(f"The model's own size of {first.size} is changed to {run.size}.")
        return run or first

    def _divide(self, run: Run, image: Image | None) -> Placement:
        made = self.output_unit.times(image.size) if image else None
        patch = self.unit.times(run.size).size if run.size else None
        whole = patch or (made or ONE).size
        if made and not self.input_chroma and not self.inputs.is_open:
            most = Size(*(min(whole[a] - self.margin, floor(made[a] / self.scale[a])) for a in AXES))
        else:
            most = Size(whole.width - self.margin, whole.height - self.margin)
        if min(most) < 1:
            raise InputError(f"--extension {self.options.extension} leaves nothing of {self.name}'s {whole}.")
        core, block = self.block or self.picture or most, self.block
        is_own = (
            not (block or self.inputs.is_open or self.inputs.is_frozen) and run.size == self.inputs.own_size
        )
        is_too_small = any(core[a] > most[a] for a in AXES)
        is_too_large = is_own and any(most[a] > MOST_PADDED * core[a] for a in AXES)
        if is_too_small or is_too_large:
            if block:
                raise InputError(
                    f"{self.name} covers {most} with this extension, and cannot be resized to a block of "
                    f"{block}. Give its own size, or export it with an open height and width."
                )
            core = block = most
            self.assumptions.append(f"The model cannot be resized, so it runs on blocks of its own {most}.")
        elif whole != self._extended(core):
            self.assumptions.append(f"{self._extended(core)} is padded to {whole}. The padding is charged.")
        covered = self.scale.times(core).size
        if made and (made[0] < covered.width or made[1] < covered.height):
            covered = Size(*(min(covered[a], floor(made[a])) for a in AXES))
            self.assumptions.append(f"The output is only {covered}, which therefore divides.")
            block = block and Ratios.of(covered).over(self.scale).size
        return self._placed(run, image, covered, block, whole, core)

    def _without_pictures(self, run: Run) -> Placement:
        """Neither end is a picture, so only the user can say what a call covers."""
        core, inputs = self.block or self.picture, self.inputs
        if core and not inputs.is_open and (self.block or self._is_stated_for(core, run)):
            self.assumptions.append(f"One call is taken to cover one {'block' if self.block else 'picture'}.")
            patch = self._extended(core)
            if run.size and patch.width * run.size.height == patch.height * run.size.width:
                self.unit = Ratios.of(patch).over(run.size)
            else:
                self.unit = Ratios.of(0)  # Its inputs are not the block, as in an intra predictor.
            return self._placed(run, None, core, self.block, patch, core)
        if core and inputs.is_open:
            run = self.runner.padded(self._extended(core), ONE, self.options.pad_to)
        return self._placed(run, None, None, None, None, None)._replace(gap=core and NO_PICTURE)

    def _is_stated_for(self, picture: Size, run: Run) -> bool:
        """Whether `--shape` gives the input for the whole picture. Other proportions are a patch's."""
        first = self.inputs.lead or next(iter(self.inputs.templates), None)
        if first is None or not first.is_stated or run.size is None:
            return first is not None and first.is_stated
        across, down = Ratios.of(picture).over(run.size)
        return max(across / down, down / across) < MOST_SKEWED

    def _batch(self, run: Run, image: Image | None) -> int:
        """Pictures or blocks in one call. Frames that are stacked on the batch for one output are one."""
        lead, asked = self.inputs.lead, self.options.batch
        batch = run.shapes[lead.name][0] if lead else image.batch if image else asked or 1
        leading = [tensor.shape[0] for tensor in run.graph.outputs if tensor.shape]
        if asked and asked > 1 and (not run.shapes or (leading and all(size % asked for size in leading))):
            raise InputError(
                f"The outputs of {self.name} do not follow --batch {asked}. Leave the option out."
            )
        image = image or self._output_picture(run)
        if image:
            batch = min(batch, image.batch)
        frames = self.options.frames or 1
        # A batch that the user did not ask for may be those very frames, which must not divide twice.
        return batch // frames if not asked and batch % frames == 0 else batch

    def _placed(
        self,
        run: Run,
        image: Image | None,
        covered: Size | None,
        block: Size | None,
        patch: Size | None,
        core: Size | None,
    ) -> Placement:
        picture = self.picture or (None if self.block else core)
        blocks = None
        if picture and covered:
            blocks = -(-picture.width // block.width) * -(-picture.height // block.height) if block else 1
        chroma, reason = self._chroma(run)
        stated = {name: getattr(self.options, name) for name in ("pack", "pad_to", "per")}
        stated["shape"] = " ".join(sorted(self.options.shape)).lower()
        geometry = Geometry(
            input_shapes={str(name): shape for name, shape in run.shapes.items()},
            output_shapes=[tensor.shape for tensor in run.graph.outputs],
            picture=picture,
            output_picture=picture and self.scale.times(picture).size,
            block=block,
            extension=self.options.extension,
            patch=patch,
            pack=float(self.unit[0]) if covered and self.unit[0] and run.size else None,
            covered=covered,
            batch=self._batch(run, image),
            frames=self.options.frames or 1,
            blocks_per_picture=blocks,
            scale=(str(self.scale[0]), str(self.scale[1])),
            chroma=chroma,
            chroma_reason=reason,
            options={name: str(value) for name, value in stated.items() if value},
            assumptions=self.assumptions,
        )
        return Placement(run.graph, run.shapes, geometry)

    def _chroma(self, run: Run) -> tuple[Chroma, str]:
        if self.options.chroma:
            return self.options.chroma, ""
        if (output := self._output_picture(run)) and output.chroma:
            unit = "channel" if output.channels == 1 else "channels"
            return output.chroma, f"from the output's {output.channels} {unit}"
        if self.input_chroma:
            return self.input_chroma, "from the input's channels"
        return "420", "by default"


def on_whole_pictures(model: Model, options: Settings, on_blocks: Placement) -> Placement | None:
    """The model that runs on `--block`, as one call a picture with no extension. None if it cannot run so."""
    geometry, inputs = on_blocks.geometry, Inputs(model.inputs, options)
    if not (options.block and options.input and geometry.pack and geometry.pack.is_integer()):
        return None
    if inputs.is_frozen or on_blocks.graph.gaps or on_blocks.graph.ran_for_real:
        return None
    try:
        whole = place(model, replace(options, block=None, extension=0, pack=int(geometry.pack)))
    except InputError:
        return None
    return whole if whole.geometry.covered and not whole.geometry.block else None

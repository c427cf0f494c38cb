"""`--help` with the options in groups."""

import click

GROUPS = {
    "What one call covers": "input output-size block extension shape pack chroma pad-to batch frames per",
    "What is counted": "convention sparse precision scope fps rules",
    "PyTorch models": "arg arg-file call-arg method weights key trust",
    "Measuring time and memory": "probe device threads time-budget timeout time-layers",
    "Output": "view layers depth h274 format output",
    "Help": "debug help",
}
_HEADING_OF = {f"--{name}": heading for heading, names in GROUPS.items() for name in names.split()}


class GroupedCommand(click.Command):
    """The command's own options come first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Options", *GROUPS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                groups[_HEADING_OF.get(max(option.opts, key=len), "Options")].append(record)
        for heading, records in groups.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)

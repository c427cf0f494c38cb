"""The sequences, classes and configurations of the common test conditions."""

from dataclasses import dataclass

from nncomplexity.support.sizes import Size

LOW_DELAY = ("LB", "LP")
QPS = (22, 27, 32, 37, 42)
CODING_BIT_DEPTH = 10
INTRA_SUBSAMPLING = 8
OVERALL_CLASSES = {
    "AI": ("A1", "A2", "B", "C", "E"),
    "RA": ("A1", "A2", "B", "C"),
    "LB": ("B", "C", "E"),
    "LP": ("B", "C", "E"),
}


@dataclass(frozen=True)
class Clip:
    name: str
    sequence_class: str
    size: Size
    frames: int
    fps: int
    bit_depth: int

    def frames_read(self, configuration: str) -> int:
        if configuration in LOW_DELAY and self.sequence_class in ("A1", "A2"):
            return 3 * self.fps
        return self.frames

    def frames_coded(self, configuration: str) -> int:
        return -(-self.frames_read(configuration) // subsampling(configuration))

    def coded_fps(self, configuration: str) -> float:
        return self.fps / subsampling(configuration)

    def intra_period(self, configuration: str) -> int:
        """As VTM writes it: −1 means that only the first picture is intra."""
        if configuration == "RA":
            return 32 if self.fps <= 30 else 64 if self.fps <= 60 else 96
        return 1 if configuration == "AI" else -1


def subsampling(configuration: str) -> int:
    return INTRA_SUBSAMPLING if configuration == "AI" else 1


UHD, HD, HD720 = Size(3840, 2160), Size(1920, 1080), Size(1280, 720)
WVGA, WQVGA = Size(832, 480), Size(416, 240)
CLIPS = {
    clip.name: clip
    for clip in (
        Clip("Tango2", "A1", UHD, 294, 60, 10),
        Clip("FoodMarket4", "A1", UHD, 300, 60, 10),
        Clip("Campfire", "A1", UHD, 300, 30, 10),
        Clip("CatRobot", "A2", UHD, 300, 60, 10),
        Clip("DaylightRoad2", "A2", UHD, 300, 60, 10),
        Clip("ParkRunning3", "A2", UHD, 300, 50, 10),
        Clip("MarketPlace", "B", HD, 600, 60, 10),
        Clip("RitualDance", "B", HD, 600, 60, 10),
        Clip("Cactus", "B", HD, 500, 50, 8),
        Clip("BasketballDrive", "B", HD, 500, 50, 8),
        Clip("BQTerrace", "B", HD, 600, 60, 8),
        Clip("RaceHorsesC", "C", WVGA, 300, 30, 8),
        Clip("BQMall", "C", WVGA, 600, 60, 8),
        Clip("PartyScene", "C", WVGA, 500, 50, 8),
        Clip("BasketballDrill", "C", WVGA, 500, 50, 8),
        Clip("RaceHorses", "D", WQVGA, 300, 30, 8),
        Clip("BQSquare", "D", WQVGA, 600, 60, 8),
        Clip("BlowingBubbles", "D", WQVGA, 500, 50, 8),
        Clip("BasketballPass", "D", WQVGA, 500, 50, 8),
        Clip("FourPeople", "E", HD720, 600, 60, 8),
        Clip("Johnny", "E", HD720, 600, 60, 8),
        Clip("KristenAndSara", "E", HD720, 600, 60, 8),
        Clip("ArenaOfValor", "F", HD, 600, 60, 8),
        Clip("BasketballDrillText", "F", WVGA, 500, 50, 8),
        Clip("SlideEditing", "F", HD720, 300, 30, 8),
        Clip("SlideShow", "F", HD720, 500, 20, 8),
        Clip("DayStreet2", "H2", UHD, 300, 60, 10),
        Clip("FlyingBirds3", "H2", UHD, 300, 60, 10),
        Clip("PeopleInShoppingCenter2", "H2", UHD, 300, 60, 10),
        Clip("SunsetBeach3", "H2", UHD, 300, 60, 10),
    )
}
CLASSES = {
    name: tuple(clip.name for clip in CLIPS.values() if clip.sequence_class == name)
    for name in dict.fromkeys(clip.sequence_class for clip in CLIPS.values())
}


def encoder_parameters(clip: Clip, configuration: str) -> dict[str, int]:
    """What the test conditions fix for one sequence, under VTM's option names."""
    return {
        "SourceWidth": clip.size.width,
        "SourceHeight": clip.size.height,
        "FrameRate": clip.fps,
        "InputBitDepth": clip.bit_depth,
        "InputChromaFormat": 420,
        "InternalBitDepth": CODING_BIT_DEPTH,
        "FramesToBeEncoded": clip.frames_read(configuration),
        "TemporalSubsampleRatio": subsampling(configuration),
        "IntraPeriod": clip.intra_period(configuration),
    }

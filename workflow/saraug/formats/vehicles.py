"""Canonical names of vehicles and measurements across the MSTAR CDs, Phoenix headers, SARBake and SAMPLE."""

import re
from functools import cache

CLASS_ALIASES = {
    "2s1": ("2s1gun",),
    "bmp2": ("bmp2tank",),
    "brdm2": ("brdm2truck",),
    "btr60": ("btr60transport",),
    "btr70": ("btr70transport",),
    "d7": ("d7bulldozer",),
    "m1": ("m1tank",),
    "m2": ("m2tank",),
    "m35": ("m35truck",),
    "m548": ("m548transport",),
    "m60": ("m60tank",),
    "slicy": ("slicey",),
    "t62": ("t62tank",),
    "t72": ("t72tank",),
    "zil131": ("zil131truck",),
    "zsu23": ("zsu234", "zsu234gun"),
}
CANONICAL_CLASSES = {alias: name for name, aliases in CLASS_ALIASES.items() for alias in (name, *aliases)}
# Serials by file extension, for the classes with several vehicles per scene. The first is the standard vehicle.
SERIALS = {"bmp2": {0: "9563", 1: "9566", 2: "c21"}, "t72": {15: "132", 16: "812", 17: "s7"}}
# The T72 variants come from a later collection, whose scene numbers start at `FIRST_VARIANT_SCENE`.
T72_VARIANT_SERIALS = dict(enumerate(("a04", "a05", "a07", "a10", "a32", "a62", "a63", "a64"), 17))
FIRST_VARIANT_SCENE = 10000
MSTAR_NAME = re.compile(r"(hb\d{5})(?:\.(\d{3,4}))?(?:\.|$)", re.IGNORECASE)


@cache
def get_class_key(name: str) -> str:
    """Return a comparison key that is equal for all aliases and letter cases of the class `name`."""
    return CANONICAL_CLASSES.get(re.sub(r"[-_ ]", "", name.lower()), name.strip().casefold())


@cache
def parse_vehicle(name: str) -> tuple[str, str] | None:
    """Return the class and serial in a name such as `ZSU_23_4`, `T72(SN_132)` or `A64`, or None if it is unknown."""
    normalized = re.sub(r"[\W_]", "", name.lower())
    if normalized in CANONICAL_CLASSES:
        return CANONICAL_CLASSES[normalized], ""
    if normalized in T72_VARIANT_SERIALS.values():
        return "t72", normalized
    match = re.fullmatch(r"(bmp2|btr70|t72)(?:sn)?(9563|9566|c21|c71|132|812|s7|a\d\d)", normalized)
    return (match[1], match[2]) if match else None


def get_mstar_serial(class_name: str, file_name: str) -> str:
    """Return the serial that the numeric extension of `file_name` encodes for a class in `SERIALS`, or else ""."""
    match = MSTAR_NAME.match(file_name) if class_name in SERIALS else None
    if not match or not match[2]:
        return ""
    is_variant = class_name == "t72" and int(match[1][2:]) >= FIRST_VARIANT_SCENE
    return (T72_VARIANT_SERIALS if is_variant else SERIALS[class_name]).get(int(match[2]), "")


def get_mstar_source(label: str, serial: str, path: str) -> str | None:
    """Return the measurement ID, `class[/serial]/hbNNNNN`, or None if `path` does not have an MSTAR file name."""
    if not (match := MSTAR_NAME.match(file_name := path.rpartition("/")[2])):
        return None
    class_name, label_serial = parse_vehicle(label) or (get_class_key(label), "")
    if class_name not in SERIALS:
        return f"{class_name}/{match[1].lower()}"
    default_serial = next(iter(SERIALS[class_name].values()))
    serial = serial.lower() or label_serial or get_mstar_serial(class_name, file_name) or default_serial
    return f"{class_name}/{serial}/{match[1].lower()}"

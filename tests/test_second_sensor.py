"""Pose synthesis and SICD decoding for a non-MSTAR band, spacing, window and chip size, against simulated truth."""

import lxml.etree
import numpy as np
import pytest
import saraug
import sarkit.sicd
from saraug.evaluation.fidelity import compute_max_correlations
from saraug.simulation.radar import Radar
from saraug.simulation.vehicle import make_vehicle

SPEED_OF_LIGHT_M_S = 299_792_458
RADAR = Radar(size_px=72, center_frequency_hz=5.4e9, bandwidth_hz=480e6, spacing_m=0.24, window=("hamming",))
AZIMUTHS_DEG, GRAZING_DEG = np.arange(10, 360, 30), 30
GEOMETRY = {
    "center_frequency_hz": 5.4e9,
    "bandwidth_hz": 480e6,
    "range_spacing_m": 0.24,
    "cross_range_spacing_m": 0.24,
    "grazing_deg": GRAZING_DEG,
    "window": "hamming",
}


def simulate_chip(azimuth, seed):
    generator = np.random.default_rng([seed, int(azimuth)])
    return RADAR.simulate_chip(make_vehicle("kilo", 3), azimuth, GRAZING_DEG, 0.5, 0, generator)[0]


def write_sicd(path, chip, sign, skews=("", ""), weighting=""):
    def format_vector(name, *values):
        return f"<{name}><X>{values[0]}</X><Y>{values[1]}</Y><Z>{values[2]}</Z></{name}>"

    def format_axis(skew, centre, *direction):
        return (
            f"{format_vector('UVectECF', *direction)}<SS>0.24</SS>"
            f"<Sgn>{sign:+d}</Sgn><ImpRespBW>{2 * 480e6 / SPEED_OF_LIGHT_M_S}</ImpRespBW><KCtr>{centre}</KCtr>"
            f"{skew}<WgtType><WindowName>HAMMING</WindowName>{weighting}</WgtType>"
        )

    corners = "".join(
        f'<ICP index="{name}"><Lat>1.0{index // 2}</Lat><Lon>1.0{index % 2}</Lon></ICP>'
        for index, name in enumerate(("1:FRFC", "2:FRLC", "3:LRLC", "4:LRFC"))
    )
    xml = f"""<SICD xmlns="urn:SICD:1.4.0">
    <CollectionInfo><CollectorName>simulated</CollectorName><CoreName>chip</CoreName>
    <Classification>UNCLASSIFIED</Classification></CollectionInfo>
    <ImageData><PixelType>RE32F_IM32F</PixelType><NumRows>72</NumRows><NumCols>72</NumCols>
    <FirstRow>20</FirstRow><FirstCol>5</FirstCol><FullImage><NumRows>99</NumRows><NumCols>99</NumCols></FullImage>
    <SCPPixel><Row>36</Row><Col>36</Col></SCPPixel></ImageData>
    <GeoData><SCP>{format_vector("ECF", 6378137, 0, 0)}<LLH><Lat>0</Lat><Lon>0</Lon><HAE>0</HAE></LLH></SCP>
    <ImageCorners>{corners}</ImageCorners></GeoData>
    <Grid><ImagePlane>SLANT</ImagePlane>
    <Row>{format_axis(skews[0], 2 * 5.4e9 / SPEED_OF_LIGHT_M_S, -0.5, 0.866, 0)}</Row>
    <Col>{format_axis(skews[1], 0, 0, 0, 1)}</Col></Grid>
    <Timeline><CollectStart>2020-01-01T00:00:00Z</CollectStart></Timeline>
    <SCPCOA>{format_vector("ARPPos", 6378137 + 2500, -4330, 0)}{format_vector("ARPVel", 0, 0, 100)}
    <SideOfTrack>R</SideOfTrack><GrazeAng>{GRAZING_DEG}</GrazeAng></SCPCOA></SICD>"""
    security = {"security": {"clas": "U"}}
    metadata = sarkit.sicd.NitfMetadata(
        xmltree=lxml.etree.fromstring(xml).getroottree(),
        file_header_part={"ostaid": "test"} | security,
        im_subheader_part={"isorce": "simulated"} | security,
        de_subheader_part=security,
    )
    with path.open("wb") as file, sarkit.sicd.NitfWriter(file, metadata) as writer:
        writer.write_image(np.ascontiguousarray((chip.conj() if sign == 1 else chip)[::-1, ::-1]))


WRITERS = {
    "npy": (lambda path, chip: np.save(path.with_suffix(".npy"), chip), {"geometry": GEOMETRY}),
    "npy, radar at the left": (
        lambda path, chip: np.save(path.with_suffix(".npy"), np.rot90(chip, -1)),
        {"geometry": GEOMETRY, "radar": "left"},
    ),
    "sicd": (lambda path, chip: write_sicd(path.with_suffix(".nitf"), chip, -1), {}),
    "sicd, other sign": (lambda path, chip: write_sicd(path.with_suffix(".nitf"), chip, 1), {}),
}


@pytest.mark.filterwarnings("ignore:.*schema", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_synthesized_poses_correlate_better_than_image_rotation(tmp_path, name):
    write, settings = WRITERS[name]
    for azimuth in AZIMUTHS_DEG:
        write(tmp_path / f"{azimuth:03d}_", simulate_chip(azimuth, 0))
    estimate = saraug.fit_phase_history(saraug.read_chips(tmp_path, **settings))
    for offset in (1, 2, 4):
        chip_sets = (saraug.synthesize_poses(estimate, [offset]), saraug.rotate(estimate, [offset]))
        actual = np.abs(np.stack([chips.image.values for chips in chip_sets], 1))
        expected = [simulate_chip(azimuth + offset, 1) for azimuth in AZIMUTHS_DEG]
        correlations = [compute_max_correlations(*pair) for pair in zip(actual, expected, strict=True)]
        synthesis_mean, rotation_mean = np.mean(correlations, 0)
        print(f"{name}, {offset}°: synthesis {synthesis_mean:.3f}, rotation {rotation_mean:.3f}")
        assert synthesis_mean > rotation_mean + 0.01


def format_polynomial(terms):
    parts = (f'<Coef exponent1="{i}" exponent2="{j}">{value}</Coef>' for (i, j), value in terms.items())
    return f'<DeltaKCOAPoly order1="2" order2="2">{"".join(parts)}</DeltaKCOAPoly>'


@pytest.mark.filterwarnings("ignore:.*schema", "ignore::DeprecationWarning")
@pytest.mark.parametrize(("version", "sign"), [("0.5.0", -1), ("1.0.0", 1), ("1.2.0", -1)])
def test_sicd_versions_are_deskewed_with_all_polynomial_terms(tmp_path, version, sign):
    # `x` and `y` are metres from the scene centre point. `skews` is the gradient of the phase `cycles`.
    x, y = np.ix_((np.arange(72) + 20 - 36) * 0.24, (np.arange(72) + 5 - 36) * 0.24)
    cycles = 0.3 * x + 0.01 * x**2 + 0.02 * x * y - 0.2 * y + 0.001 * y**3
    skews = (
        format_polynomial({(0, 0): 0.3, (1, 0): 0.02, (0, 1): 0.02}),
        format_polynomial({(0, 0): -0.2, (1, 0): 0.02, (0, 2): 0.003}),
    )
    chip, path = simulate_chip(40, 0), tmp_path / "x.nitf"
    skewed = (chip * np.exp(2j * np.pi * cycles)[::-1, ::-1]).astype(np.complex64)
    write_sicd(path, skewed, sign, skews, '<Parameter name="COEFFICIENT">0.7</Parameter>')
    path.write_bytes(path.read_bytes().replace(b"SICD:1.4.0", f"SICD:{version}".encode()))
    chips = saraug.read_chips(path)
    actual = chips.image.values[0]
    assert abs(np.vdot(actual, chip)) / np.linalg.norm(actual) / np.linalg.norm(chip) > 0.9999
    assert chips.window.values[0] == "hamming:0.7"
    assert np.isfinite(saraug.synthesize_poses(saraug.fit_phase_history(chips), [1]).image).all()

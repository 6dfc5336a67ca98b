import pytest

from pleura.node.masks.names import recognise
from pleura.node.refusal import Refusal
from pleura.train.importing.names import LabelMapping


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        ("left lung", ["Lung_L", "LT LUNG", "LeftLung", "lung-left", "Lung (L)", "LLung"]),
        ("right lung", ["Lung R", "R_Lung", "Right lung", "LungRt"]),
        ("lung", ["lungs", "LUNGS", "Total Lung", "Both_Lungs", "Lung L+R"]),
        (
            "effusion",
            [
                "Pleural effusion",
                "pleural_effusion",
                "PLEURALEFFUSION",
                "Pleural fluid",
                "Effusion 2",
                "Effusions pleural",
            ],
        ),
        ("left effusion", ["Left-sided pleural effusion", "effusion_l"]),
        ("pneumothorax", ["Pneumothorax", "PTX", "Bilateral pneumothoraces", "pleural_gas", "Pleural air"]),
        ("right pneumothorax", ["Right pneumothorax", "PTX_R"]),
        ("None", ["Lungs-GTV", "Left upper lobe", "Lung tumour", "Pericardial effusion", "PE", "Lung V20", "Lung 左"]),
    ],
)
def test_names_are_read_as_people_write_them_and_only_if_every_word_is_known(meaning, names):
    assert {name: str(recognise(name)) for name in names} == dict.fromkeys(names, meaning)


def test_a_name_that_may_be_fluid_is_never_taken_for_background():
    with pytest.raises(Refusal, match="--label 'Loculated effusion=effusion'"):
        LabelMapping().meaning_of_name("Loculated effusion")
    assert LabelMapping().meaning_of_name("Pericardial effusion") is None
    assert str(LabelMapping.parse(["loculated*=effusion"]).meaning_of_name("Loculated effusion")) == "effusion"


def test_a_name_that_may_be_gas_is_never_taken_for_background():
    with pytest.raises(Refusal, match="may be pleural gas"):
        LabelMapping().meaning_of_name("Apical pneumothorax")


def test_a_rule_goes_before_a_name_and_must_have_a_known_meaning():
    assert LabelMapping.parse(["Lungs=background"]).meaning_of_name("lungs") is None
    with pytest.raises(ValueError, match="NAME=MEANING"):
        LabelMapping.parse(["3=liver"])

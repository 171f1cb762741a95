import pytest

from tuneyard import TuneyardError
from tuneyard.cli.specs import build_spec


def test_overrides_win_over_the_file_and_values_keep_their_types(tmp_path):
    (tmp_path / "spec.yaml").write_text("preset: edge\ntrain: {epochs: 3, lr: 0.5}\ndata: {augment: null}")
    overrides = ["train.lr=1e-3", "model.weights=null", "model.backbone=resnet18", "data.augment.flip = 0", "a=[1, 2]"]
    assert build_spec(tmp_path / "spec.yaml", overrides, "tiny") == {
        "preset": "tiny",
        "train": {"epochs": 3, "lr": 0.001},
        "data": {"augment": {"flip": 0}},
        "model": {"weights": None, "backbone": "resnet18"},
        "a": [1, 2],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("spec.yaml", "# café\r\nseed: 3\r\n"),
        ("spec", '{\r\n\t"seed": 3\r\n}'),
        ("spec.JSON", '// café\n{"seed":\xa03,}'),
    ],
)
def test_a_spec_file_is_read_as_editors_save_it(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert build_spec(tmp_path / name, None, None) == {"seed": 3}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("spec.yaml", b"a: [", "not valid YAML"),
        ("spec.yaml", b"- 1", "keys and values"),
        ("spec.yaml", b"a: 1\na: 2", 'duplicate key "a".*line 2'),
        ("spec.yaml", b"train:\n\tepochs: 3", r"\\t.*line 2"),
        ("spec.yaml", b"name: caf\xe9", "Save it as UTF-8"),
        ("spec.json", b'{"a": 1, "a": 2}', 'Duplicate key "a"'),
    ],
)
def test_a_broken_spec_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TuneyardError, match=f"(?s){name}.*{message}"):
        build_spec(tmp_path / name, None, None)


def test_numbers_in_yaml_mean_what_they_do_in_json(tmp_path):
    (tmp_path / "spec.yaml").write_text("a: &a {lr: 1e-3, size: 064, amp: True}\nb: {<<: *a, amp: false}")
    numbers = {"lr": 0.001, "size": 64}
    assert build_spec(tmp_path / "spec.yaml", None, None) == {
        "a": numbers | {"amp": True},
        "b": numbers | {"amp": False},
    }


@pytest.mark.parametrize("override", ["epochs", "=1", "train..lr=1"])
def test_a_malformed_override_is_refused(override):
    with pytest.raises(TuneyardError, match="KEY=VALUE"):
        build_spec(None, [override], None)

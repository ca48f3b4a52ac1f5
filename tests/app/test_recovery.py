"""Unsaved changes come back. A crash is played by copying the journals of a living window."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest
from PySide6.QtWidgets import QApplication

from stitchboard import Document
from stitchboard.app.features.recovery import RecoveryFeature
from stitchboard.app.features.reload import ReloadFeature
from stitchboard.app.workspace import Workspace
from stitchboard.model.formats import loading
from stitchboard.model.ir.edits import RunPass, UpdateVersions
from stitchboard.model.recovery import writer
from stitchboard.model.storage.user_folders import recovery_folder
from stitchboard.model.support.errors import Error
from stitchboard.resources.examples import EXAMPLES
from support.builders import LAYERS, attributes, dense_pair, model, node, parent_and_child
from support.tflite_samples import SAMPLES, STALE

WEIGHTS = np.random.default_rng(0).random((200, 200), np.float32)


def journals(user):
    user.settle()
    user.window.feature(RecoveryFeature).journal_thread.flush()
    return sorted(path for path in recovery_folder().glob("*") if path.is_dir())


def crash(user):
    """Leaves the journals without an owner, and the window without tabs."""
    for folder in journals(user):
        shutil.copytree(folder, folder.with_name(f"left-{folder.name[-16:]}-{len(journals(user))}"))
    for document in list(user.window.documents.controllers):
        user.window.documents.remove(document)
    return journals(user)


def offered(user):
    user.run_from_palette("recover unsaved")
    return user.text_of(user.dialog)


def recover(user):
    text = offered(user)
    user.click(user.button("Recover all"))
    return text


def edited_pair(user):
    path = user.open(dense_pair())
    user.click_node("first")
    user.choose("PE", "4")
    return path


def weighty(user, weights=WEIGHTS, **how):
    """Returns the file that has the weights, once the model is open and changed."""
    path = user.folder / "m.onnx"
    made = model([node("MatMul", "x w", "y")], {"x": [1, 200]}, {"y": [1, 200]}, {"w": weights})
    onnx.save(made, path, **how)
    user.open(path)
    apply(user, "name-nodes")
    return user.folder / how.get("location", path.name)


def apply(user, name):
    user.document.edit(RunPass(name))
    user.settle()


def saved_weights(user):
    user.document.workspace.save(user.folder / "out.onnx")
    saved = onnx.load(user.folder / "out.onnx").graph
    assert saved.node[0].name
    return onnx.numpy_helper.to_array(saved.initializer[0])


@pytest.fixture
def all_are_large(monkeypatch):
    for module in (loading, writer):
        monkeypatch.setattr(module, "LARGE_FILE", 1000)


EXTERNAL = {"save_as_external_data": True, "location": "m.data"}
wherever_weights_are = pytest.mark.parametrize("how", [{}, EXTERNAL], ids=["inline", "external"])


def test_a_recovered_model_keeps_its_path_and_replaces_its_unchanged_tab(user):
    path = edited_pair(user)
    left = crash(user)
    user.open(path)
    text = recover(user)
    assert str(path) in text and "PE" in text and "changed" not in text
    assert [user.window.documents.tabText(0), user.window.documents.count()] == ["model.onnx*", 1]
    assert journals(user) == left
    user.press("Ctrl+S")
    assert path.read_bytes() == dense_pair({"PE": 4}).SerializeToString()
    assert journals(user) == [] and not list(recovery_folder().iterdir())


def test_a_journal_goes_with_undo_and_with_a_discarded_tab_and_is_never_offered_alive(user):
    edited_pair(user)
    user.run_from_palette("recover unsaved")
    assert "no unsaved changes" in user.window.toast.text() and len(journals(user)) == 1
    user.press("Ctrl+Z")
    assert journals(user) == []
    user.press("Ctrl+Shift+Z")
    assert len(journals(user)) == 1
    user.answer_next("Don't save")
    user.press("Ctrl+W")
    assert journals(user) == []


def test_later_keeps_the_changes_and_discarding_asks(user):
    edited_pair(user)
    left = crash(user)
    offered(user)
    user.click(user.button("Later"))
    offered(user)
    for choice, kept in (("Cancel", left), ("Discard", [])):
        user.answer_next(choice)
        user.click(user.button("Discard…"))
        assert journals(user) == kept


def test_saving_asks_if_the_file_changed_meanwhile_even_after_a_second_crash(user):
    path = edited_pair(user)
    crash(user)
    onnx.save(dense_pair({"SIMD": 2, "slr": 1}), path)
    recover(user)
    crash(user)
    assert "model.onnx has changed on disk" in recover(user)
    for choice, expected in (("Cancel", (1, 2)), ("Overwrite", (4, 1))):
        user.answer_next(choice)
        user.press("Ctrl+S")
        found = attributes(onnx.load(path).graph.node[0])
        assert (found["PE"], found["SIMD"]) == expected
    assert not user.document.workspace.overtaken_files


def test_tabs_without_a_file_and_tflite_models_come_back(user, tmp_path):
    documents = user.window.documents
    documents.open_example(EXAMPLES[1])
    apply(user, "infer-shapes")
    documents.add(
        user.document.workspace.offshoot(
            Workspace.open(parent_and_child(tmp_path)).model, "piece.onnx"
        )
    )
    user.open(tmp_path / shutil.copy(SAMPLES / STALE, tmp_path))
    user.document.edit(UpdateVersions())
    user.settle()

    def contents():
        found = {}
        for document in documents.controllers:
            assert document.workspace.is_modified
            copy = tmp_path / f"copy-{document.workspace.name}"
            Workspace(document.workspace.model).save(copy)
            found[document.workspace.name, document.workspace.path] = copy.read_bytes()
        return found

    before = contents()
    crash(user)
    recover(user)
    assert contents() == before and len(before) == 3


def test_a_partitions_child_comes_back_in_its_parent(user, tmp_path):
    user.open(parent_and_child(tmp_path))
    user.double_click_node("part")
    user.click_node("first")
    user.choose("PE", "4")
    assert len(crash(user)) == 1
    onnx.save(dense_pair({"slr": 1}), tmp_path / "child.onnx")
    assert "child.onnx has changed on disk" in recover(user)
    user.answer_next("Overwrite")
    user.press("Ctrl+S")
    assert (tmp_path / "child.onnx").read_bytes() == dense_pair({"PE": 4}).SerializeToString()


def test_a_partition_that_never_had_a_file_comes_back(user):
    path = user.open(dense_pair())
    apply(user, "partition")
    crash(user)
    recover(user)
    user.press("Ctrl+S")
    child = onnx.load(attributes(onnx.load(path).graph.node[0])["model"].decode())
    assert [item.name for item in child.graph.node] == ["first", "second"]


def test_data_files_of_one_name_from_two_folders_stay_apart(user):
    part = node("StreamingDataflowPartition", "a", "y", domain=LAYERS, model="inner/child.onnx")
    files = {
        "inner/child.onnx": ([node("MatMul", "x v", "y")], {"v": -WEIGHTS}),
        "m.onnx": ([node("MatMul", "x w", "a"), part], {"w": WEIGHTS}),
    }
    (user.folder / "inner").mkdir()
    for name, (nodes, weights) in files.items():
        made = model(nodes, {"x": [1, 200]}, {"y": [1, 200]}, weights)
        onnx.save(made, user.folder / name, **EXTERNAL)
    user.open(user.folder / "m.onnx")
    apply(user, "inline-partitions")
    crash(user)
    recover(user)
    user.press("Ctrl+S")
    saved = onnx.load(user.folder / "m.onnx").graph.initializer
    found = {item.name: onnx.numpy_helper.to_array(item) for item in saved}
    assert np.array_equal(found["w"], WEIGHTS) and np.array_equal(found["v"], -WEIGHTS)


@wherever_weights_are
def test_an_ordinary_model_needs_none_of_its_files_and_its_weights_are_written_once(user, how):
    file = weighty(user, **how)
    (folder,) = journals(user)
    large = [item for item in folder.iterdir() if item.stat().st_size >= WEIGHTS.nbytes]
    apply(user, "infer-shapes")
    apply(user, "infer-layouts")
    assert journals(user) and len(large) == 1 and large[0].exists()
    crash(user)
    for gone in {file, user.folder / "m.onnx"}:
        gone.unlink()
    recover(user)
    apply(user, "name-tensors")
    crash(user)
    recover(user)
    (result,) = Document(user.document.workspace).run().values()
    assert result.shape == (1, 200) and np.array_equal(saved_weights(user), WEIGHTS)


@wherever_weights_are
def test_a_large_file_is_referred_to_and_other_weights_are_never_read(user, all_are_large, how):
    file = weighty(user, **how)
    (folder,) = crash(user)
    assert sum(item.stat().st_size for item in folder.iterdir()) < 2000
    original, status = file.read_bytes(), file.stat()

    def rewrite(content):
        file.write_bytes(content)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    rewrite(original.replace(WEIGHTS.tobytes(), (-WEIGHTS).tobytes()))
    assert f"{file.name} has changed or gone since" in recover(user)
    assert user.document.workspace.model.graph.nodes[0].name
    with pytest.raises(Error, match="put the old file back"):
        saved_weights(user)
    assert folder in crash(user)
    rewrite(original)
    assert "has changed" not in recover(user)
    assert np.array_equal(saved_weights(user), WEIGHTS)


def test_a_large_file_that_is_deleted_while_it_is_open_is_copied(user, all_are_large):
    file = weighty(user)
    (folder,) = journals(user)
    file.unlink()
    user.qtbot.waitUntil(lambda: len(list(folder.glob("*.bin"))) > 1, timeout=30_000)
    crash(user)
    recover(user)
    assert np.array_equal(saved_weights(user), WEIGHTS)


def test_newer_and_damaged_journals_are_explained_and_kept(user):
    edited_pair(user)
    (folder,) = crash(user)
    text = (folder / "journal.json").read_text()
    faults = {
        "newer": json.dumps({"version": 2}),
        "cut": text[:50],
        "altered": text.replace('"offset": 0', '"offset": 1'),
        "list": "[]",
    }
    for name, content in faults.items():
        shutil.copytree(folder, folder.with_name(name))
        (folder.with_name(name) / "journal.json").write_text(content)
    (data,) = folder.glob("*.bin")
    data.write_bytes(data.read_bytes().replace(b"first", b"firsT"))
    told = recover(user)
    assert (told.count("A newer Stitchboard"), told.count("is damaged")) == (1, 3)
    assert f"{data.name} is not as it was written" in user.dismiss_message()
    user.click(user.button("Later"))
    assert len(journals(user)) == 5 and user.document is None


def test_a_full_disk_leaves_the_last_state_and_nothing_more(user, monkeypatch):
    def fill_up(*_):
        raise OSError(28, "No space left on device")

    edited_pair(user)
    (folder,) = journals(user)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    monkeypatch.setattr(writer.Journal, "commit", fill_up)
    user.choose("PE", "2")
    journals(user)
    user.settle()
    assert "No space left" in user.dismiss_message()
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_a_folder_that_cannot_be_written_is_told_of_once(user):
    recovery_folder().parent.mkdir(parents=True)
    recovery_folder().touch()
    edited_pair(user)
    journals(user)
    user.settle()
    assert "a crash would lose them" in user.dismiss_message()
    user.choose("PE", "2")
    journals(user)
    user.settle()
    assert QApplication.activeModalWidget() is None and user.node("first").get("PE") == 2


@wherever_weights_are
def test_a_large_file_is_known_again_by_its_bytes(user, all_are_large, how):
    file = weighty(user, **how)
    (folder,) = journals(user)
    manifest = folder / "journal.json"
    user.qtbot.waitUntil(lambda: '"digest": "' in manifest.read_text(), timeout=30_000)
    crash(user)
    original = file.read_bytes()
    file.write_bytes(original.replace(WEIGHTS[-1].tobytes(), (-WEIGHTS[-1]).tobytes()))
    assert "has changed or gone since" in recover(user)
    assert user.document.workspace.lost_weights == [file]
    user.window.documents.remove(user.document)
    file.write_bytes(original)
    assert "or gone since" not in recover(user)
    assert np.array_equal(saved_weights(user), WEIGHTS)


def test_a_model_whose_file_was_deleted_counts_as_unsaved(user):
    path = user.open(dense_pair())
    original = path.read_bytes()

    def journals_after_a_look():
        for _ in range(2):
            user.window.feature(ReloadFeature).look()
        return len(journals(user))

    path.unlink()
    assert journals_after_a_look() == 1
    path.write_bytes(original)
    assert journals_after_a_look() == 0
    path.unlink()
    user.answer_next("Save")
    user.press("Ctrl+W")
    user.settle()
    assert path.read_bytes() == original and not user.window.documents.controllers

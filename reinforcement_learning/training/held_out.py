"""Which episodes a run trains on, which choose its best checkpoint, and which give its closing table.

A suite has separate seeds for each of those. Of files, some are held out, or else their breakdowns.
"""

from typing import NamedTuple

from reinforcement_learning.scenarios.sources import FileSource, Source
from reinforcement_learning.training.settings import RunSettings

USUAL_SHARE, FEWEST_FILES = 0.2, 4


class Split(NamedTuple):
    training: list[Source]
    selection: list[Source]
    closing: list[Source]
    sentence: str = ""  # On what the closing table's files have in common with the others.
    has_held_out_files: bool = False


def split_sources(run: RunSettings) -> Split:
    training = run.sources()
    others = run.evaluation_sources() if run.evaluation_tests else training
    files = [source for source in others if isinstance(source, FileSource)]
    if not files:
        return Split(training, others, others)
    # By content, so that copies stay together, and every seed of a sweep gets the same choice.
    digests = sorted({source.digest for source in files})
    trained = {source.digest for source in training if isinstance(source, FileSource)}
    held = [digest for digest in digests if digest not in trained]  # By --evaluation-tests.
    if not held and (share := _share(run, files)):
        held = digests[: min(max(round(share * len(digests)), 2), len(trained) - 1)]
    if not held:
        return Split(training, others, others, _without_held_out_files(files))
    selection = held[1::2] if run.evaluations else []
    closing: list[Source] = [
        source for source in files if source.digest in held and source.digest not in selection
    ]
    chooses = "Others chose best.pt." if selection else "It also chose best.pt." * bool(run.evaluations)
    return Split(
        [source for source in training if isinstance(source, FileSource) and source.digest not in held],
        [source for source in files if source.digest in selection] or closing,
        closing,
        f"{len(held)} of {len({*digests, *trained})} files were held out from training, and the table plays "
        f"{len(held) - len(selection)} of those. {chooses}".strip(),
        has_held_out_files=True,
    )


def _share(run: RunSettings, files: list[FileSource]) -> float:
    if run.held_out is not None:
        return run.held_out
    return USUAL_SHARE if len(files) >= FEWEST_FILES or not all(own.has_breakdowns for own in files) else 0.0


def _without_held_out_files(files: list[FileSource]) -> str:
    if all(source.has_breakdowns for source in files):
        return "The table plays the files of training. Only its breakdowns were held out."
    return "Nothing was held out: the table plays the files of training, and some have no breakdowns to vary."

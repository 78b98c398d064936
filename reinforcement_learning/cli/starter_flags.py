"""The starter kit's training flags that have no twin among ours, put in our terms."""

from reinforcement_learning.cli.flags import split_words, value_of
from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.policies.resolve import LEARNERS
from reinforcement_learning.text_files import TRUTH

_RENAMED = {
    "-n": "--n-episodes",
    "-t": "--tests",
    "--training-env-config": "--tests",
    "-e": "--evaluation-tests",
    "--evaluation-env-config": "--evaluation-tests",
}
_ONLY_DDDQN = (
    "--tau",
    "--update-every",
    "--buffer-min-size",
    "--restore-replay-buffer",
    "--save-replay-buffer",
)


def translate(arguments: list[str]) -> list[str]:
    words, translated, names_a_config = split_words(arguments), [], False
    while words:
        word = words.pop(0)
        option = word.replace("_", "-") if word.startswith("-") else None
        if option == "--use-gpu":
            has_value = bool(words) and not words[0].startswith("-")
            value = words.pop(0).lower() if has_value else "true"
            if value not in TRUTH:
                raise KitError(f"{word} cannot be {value!r}. Write True or False.")
            translated += ["--device", "cuda" if TRUTH[value] else "cpu"]
        elif option in ("--load-policy", "--restore-replay-buffer") and words[:1] == [""]:
            words.pop(0)  # The starter kit's way of saying "none".
        elif option == "--policy" and words and words[0].lower() in LEARNERS:
            translated += [option, words.pop(0).lower()]
        else:
            names_a_config |= option in _RENAMED and option != "-n"
            translated.append(_RENAMED.get(option or "", option or word))

    if names_a_config and not any(value_of(name, translated) for name in ("suite", "envs", "resume")):
        translated = ["--suite", "starter", *translated]
        for name in ("--tests", "--evaluation-tests"):
            translated += [] if name in translated else [name, "0"]
    chooses_policy = any(value_of(name, translated) for name in ("policy", "load_policy", "config", "resume"))
    if not chooses_policy and (names_a_config or set(_ONLY_DDDQN) & set(translated)):
        notify("These are the starter kit's flags, so the algorithm is its dddqn. --policy chooses another.")
        translated += ["--policy", "dddqn"]
    return translated

import importlib.util
import re
import shlex
import shutil

import pytest
from PIL import Image

from reinforcement_learning.cli.main import main
from tests.helpers import EAST, LINE, RELEASED_PPO, WEST, drawn_env, generate_env, require, save_env, train

pytestmark = pytest.mark.slow

ODD_NAME = "<b id=odd>$x & 'y'"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# Whether what is drawn keeps off the canvas's edges, and yet fills most of its width or height.
DRAWN_EXTENT = """() => {
  const { width, height } = map, { data } = map.getContext("2d").getImageData(0, 0, width, height);
  let [left, right, top, bottom] = [width, 0, height, 0];
  for (let pixel = 0; pixel < width * height; pixel++) if (data[4 * pixel + 3]) {
    const [x, y] = [pixel % width, Math.floor(pixel / width)];
    [left, right] = [Math.min(left, x), Math.max(right, x)];
    [top, bottom] = [Math.min(top, y), Math.max(bottom, y)];
  }
  const fills = Math.max((right - left) / width, (bottom - top) / height) > 0.8;
  return fills && left > 0 && top > 0 && right < width - 1 && bottom < height - 1;
}"""
MOST_LINES_IN_A_CELL = """Math.max(...[...document.querySelectorAll("td:not(.text)")].map((cell) => {
  const range = document.createRange();
  range.selectNodeContents(cell);
  return Math.round(range.getBoundingClientRect().height / 20);
}))"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(chromium and importlib.util.find_spec("playwright"), "needs Chromium on the PATH, and playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_page(browser):
    """Opens a file offline, and fails the test on any script error or request."""
    context, problems = browser.new_context(offline=True, viewport={"width": 1280, "height": 720}), []

    def open_file(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 720})
        page.on("pageerror", problems.append)
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url),
        )
        page.goto(path.as_uri())
        page.wait_for_function("!document.querySelector('#counts:empty')")  # A replay first unpacks its data.
        return page

    yield open_file
    context.close()
    assert problems == []


def shows(page, selector, text):
    page.locator(selector, has_text=text).wait_for(timeout=20_000)


def test_the_replay_plays_scrubs_zooms_and_explains_a_train(kit, tmp_path, open_page):
    file = save_env(generate_env(n_agents=12, seed=2, malfunction_interval=100), tmp_path / f"{ODD_NAME}.pkl")
    kit("replay", "ppo", "--envs", file, "--out", tmp_path / "replay.html")
    page = open_page(tmp_path / "replay.html")
    shows(page, "#counts", "12 waiting")
    assert ODD_NAME in page.inner_text("h1")
    assert page.locator("#odd").count() == 0

    page.keyboard.press("Shift+ArrowRight")
    shows(page, "#clock", "step 10 of")
    page.keyboard.press("Space")
    shows(page, "#play", "Pause")
    page.wait_for_function("+document.getElementById('scrub').value > 12")
    page.click("#play")
    page.locator("#scrub").fill("100")
    shows(page, "#clock", "step 100 of")
    pictures = {page.locator("#map").screenshot()}
    for key in "+d":
        page.keyboard.press(key)
        pictures.add(page.locator("#map").screenshot())
    assert len(pictures) == 3

    page.keyboard.press("End")
    page.keyboard.press("n")
    shows(page, "#train", "Action probabilities")
    assert page.locator("#diagram").is_visible()
    event = page.locator("#broken button").first
    step = re.search(r"at step (\d+)", event.inner_text())[1]
    event.click()
    shows(page, "#clock", f"step {step} of")
    shows(page, "#train", "broken")


def test_a_deadlock_is_listed_and_its_train_can_be_clicked(kit, tmp_path, open_page):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9), due=20), train((0, 8), WEST, (0, 2), due=20)])
    options = (
        "--observation",
        "tree",
        "--control",
        "five-actions",
        "--envs",
        save_env(env, tmp_path / "env.pkl"),
    )
    kit(
        "replay", "tests.training.user_classes:Holds", *options, "--out", tmp_path / "replay.html"
    )  # 2 is forward.
    page = open_page(tmp_path / "replay.html")
    page.locator("#events button", has_text="Train 1 departed, deadlocked").click()
    shows(page, "#counts", "2 deadlocked")
    page.keyboard.press("Escape")
    shows(page, "#train", "Click a train")
    page.keyboard.press("p")
    page.keyboard.press("f")
    page.keyboard.press("Escape")
    page.click("#map")
    shows(page, "#train", "departed, did not arrive")
    assert page.input_value("#pick") == "1"


@pytest.fixture(scope="module")
def jam(tmp_path_factory):
    """An episode in which many trains are lost."""
    path = tmp_path_factory.mktemp("jam") / "replay.html"
    main(["replay", str(RELEASED_PPO), "--episode", "Test_4/Level_0", "--out", str(path)])
    return path


def pick(page, text):
    page.fill("#pick", text)
    page.press("#pick", "Enter")


def test_every_lost_train_is_listed_by_penalty_and_a_jam_can_be_followed(jam, open_page):
    page = open_page(jam)
    page.keyboard.press("End")
    shows(page, "#counts", "36 arrived")
    costs = list(map(float, page.locator("#lost .bad").all_inner_texts()))
    assert len(costs) == 80 - 36
    assert costs == sorted(costs)
    page.locator("#lost button", has_text="never departed, masked").first.click()
    shows(page, "#train", "In the end: never departed, masked")

    page.locator("#lost button", has_text="jammed").first.click()
    page.keyboard.press("End")
    shows(page, "#why", "circle of")
    followed = []
    while (handle := page.input_value("#pick")) not in followed:
        followed.append(handle)
        shows(page, "#train", "In the end: departed, jammed")
        link = page.locator("#why .link").first
        ahead = link.inner_text().split()[1]
        link.click()
        page.wait_for_function(f"document.getElementById('pick').value == {ahead}")
        page.evaluate("new Promise(requestAnimationFrame)")
    assert len(followed) > 1


# Clicks every lost train, and returns its fate with the reason that the page then gives.
OPEN_EVERY_LOST_TRAIN = """async () => {
  const opened = [];
  for (const entry of document.querySelectorAll("#lost button")) {
    entry.click();
    await new Promise(requestAnimationFrame);
    opened.push([entry.textContent, why.textContent, entry.classList.contains("selected")]);
  }
  return opened;
}"""
REASON_OF_FATE = {
    "could not have arrived": "^It could not have arrived",
    "by choice": "^It chose to wait",
    "masked": "^Its way is masked",
    "no room": r"^It (is|was) blocked|^There is no room|^It has had no path since step \d",
    "jammed": r"wait for each other: train \d+(,| and) train \d|behind the deadlock of train \d",
    "deadlocked": "^It is deadlocked",
    "still under way": "^Time ran out",
}


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ((RELEASED_PPO,), ("by choice", "masked", "circle")),
        (("ppo",), ("masked",)),
        (("random", "--observation", "tree"), ("masked", "Time ran out")),
        (("random", "--observation", "tree", "--control", "five-actions"), ("deadlocked", "no room")),
        (("ppo-dispatch",), ("A claim by train", "The bookings of train")),
        (("planner", "--effort", "quick"), ("Time ran out",)),
    ],
    ids=["signals-1", "signals", "decision-points", "five-actions", "dispatch", "planner"],
)
def test_each_lost_train_opens_on_a_reason_that_matches_its_fate(kit, tmp_path, open_page, policy, expected):
    kit("replay", *policy, "--episode", "Test_4/Level_0", "--out", tmp_path / "replay.html")
    opened = open_page(tmp_path / "replay.html").evaluate(OPEN_EVERY_LOST_TRAIN)
    for entry, reason, is_marked in opened:
        (pattern,) = (pattern for fate, pattern in REASON_OF_FATE.items() if fate in entry)
        assert re.search(pattern, reason) and is_marked, (entry, reason)
    assert all(words in str(opened) for words in expected)


def test_a_jammed_train_opens_where_its_circle_closed(jam, open_page):
    page = open_page(jam)
    page.locator("#lost button", has_text="jammed").first.click()
    shows(page, "#why", "circle of")
    step, last = map(int, re.findall(r"\d+", page.inner_text("#clock")))
    assert step < last - 10
    circle = page.inner_text("#why").partition("each other:")[2]
    for handle in re.findall(r"\d+", circle):
        assert "jammed" in page.inner_text(f"#lost button[value='{handle}']")


def test_under_dispatch_the_chosen_answer_comes_first_and_in_words(kit, tmp_path, open_page):
    kit("replay", "ppo-dispatch", "--suite", "quick", "--out", tmp_path / "replay.html")
    page = open_page(tmp_path / "replay.html")
    page.keyboard.press("n")
    shows(page, "#decision tr.chosen:first-child", "Book ")
    assert page.locator("#decision tr:visible").count() == 3
    decision, panel = (page.locator(name).bounding_box() for name in ("#decision", "#train-box"))
    assert decision["y"] + decision["height"] <= panel["y"] + panel["height"]


def test_during_play_nothing_shifts_and_links_work(jam, open_page):
    def places():
        return [page.locator(name).bounding_box()["y"] for name in ("#events", "#train h2:text('Timetable')")]

    page = open_page(jam)
    assert page.locator("#keys").is_visible()
    top = page.locator("#events").bounding_box()["y"]
    page.locator("#lost button", has_text="jammed").first.evaluate("entry => entry.click()")
    shows(page, "#why", "circle of")
    before, selected = places(), page.input_value("#pick")
    link = page.locator("#why .link").first.bounding_box()
    page.select_option("#speed", index=1)
    page.click("#play")
    page.mouse.click(link["x"] + 5, link["y"] + 5, delay=500)  # The panel is replaced meanwhile.
    assert page.input_value("#pick") != selected
    page.click("#play")
    page.keyboard.press("Home")
    shows(page, "#where", "waiting")
    assert places() == before and before[0] == top


def test_earlier_decisions_lead_to_their_step(jam, open_page):
    page = open_page(jam)
    page.locator("#lost button", has_text="by choice").first.click()
    page.keyboard.press("End")
    link = page.locator("#earlier .link").first
    step = link.inner_text()
    link.click()
    shows(page, "#train", f"at {step}")
    shows(page, "#clock", f"{step} of")


def test_the_train_box_gives_the_keys_back_and_refuses_a_train_that_is_not_there(jam, open_page):
    page = open_page(jam)
    pick(page, "8")
    page.keyboard.press("ArrowRight")
    shows(page, "#clock", "step 1 of")
    pick(page, "99")
    shows(page, "#refusal", "0 to 79")
    assert page.input_value("#pick") == "8"


@pytest.mark.parametrize("width", [1280, 420])
def test_selecting_a_train_moves_nothing_and_the_map_fits(jam, open_page, width):
    def track_is_inside_the_map():
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return page.evaluate(DRAWN_EXTENT)

    page = open_page(jam, width)
    shows(page, "#clock", "step 0 of")
    before = page.locator("#map").bounding_box()
    page.keyboard.press("n")
    shows(page, "#train", "Timetable")
    assert page.locator("#map").bounding_box() == before
    assert before["width"] > 0.7 * width and before["height"] > 350
    assert track_is_inside_the_map()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.set_viewport_size({"width": 900, "height": 500})
    assert track_is_inside_the_map()


def test_hovering_names_a_line_of_the_diagram(jam, open_page):
    page = open_page(jam)
    page.locator("#lost button", has_text="jammed").first.click()
    box, names = page.locator("#diagram").bounding_box(), set()
    for share in range(2, 20):
        page.mouse.move(box["x"] + box["width"] * share / 20, box["y"] + box["height"] * 0.7)
        names |= {page.inner_text("#tooltip")} if page.locator("#tooltip").is_visible() else set()
    assert names
    assert all(re.fullmatch(r"Train \d+, (oncoming|same way)", name) for name in names)


def test_stops_say_served_or_missed_and_lateness_is_never_overstated(kit, tmp_path, open_page):
    stops = [([((0, 4), EAST)], 9, 12), ([((0, 7), WEST)], 20, 21)]
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9), 0.6, due=5, stops=stops)])
    kit(
        "replay", "shortest-path", "--envs", save_env(env, tmp_path / "env.pkl"), "--out", tmp_path / "r.html"
    )
    page = open_page(tmp_path / "r.html")
    page.locator("#charged button").first.click()
    shows(page, "#train tr", "served 7\N{EN DASH}12")
    shows(page, "#train tr:has-text('Stop 2')", "missed")
    assert page.evaluate(MOST_LINES_IN_A_CELL) == 1
    page.locator("#scrub").fill("9")
    shows(page, "#why", "halts at its stop 1, which it may leave at step 12")
    shows(page, "#missed", "Train 0 missed stop 2")
    late, claims = int(re.search(r"Target.*\(\+(\d+)\)", page.inner_text("#train"))[1]), []
    for step in range(2, 5 + late):
        page.locator("#scrub").fill(str(step))
        shows(page, "#clock", f"step {step} of")
        claims.append(int(re.search(r"at least (\d+) late", page.inner_text("#train"))[1]))
    assert late - 1 <= max(claims) <= late


# Whatever reaches beyond its own block or the window, or is too small to read.
WHAT_IS_CUT = """[...document.querySelectorAll("section, section *")].filter((own) => {
  const box = own.getBoundingClientRect(), isShrunk = own.naturalWidth > 1.6 * box.width;
  const isScrolled = own.clientWidth && own.scrollWidth > own.clientWidth + 1;
  return box.left < 0 || box.right > innerWidth || isScrolled || isShrunk;
}).map((own) => own.outerHTML.slice(0, 80))"""


def assert_all_is_visible(open_page, path):
    for width in (420, 1280):
        page = open_page(path, width)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate(WHAT_IS_CUT) == []
    assert page.evaluate(MOST_LINES_IN_A_CELL) == 1


def test_the_comparison_and_the_explanation_fit_a_phone(kit, tmp_path, open_page, sweep):
    kit("compare", sweep, "--levels", 1, "--processes", 1, "--report", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", 420)
    assert (page.locator("#curves img").count(), page.locator("#runs tr").count()) == (1, 1 + 6)
    assert (
        page.evaluate("getComputedStyle(summary.querySelector('td + td'), '::before').content") == '"Seeds"'
    )
    assert_all_is_visible(open_page, tmp_path / "page.html")
    kit("explain", sweep / "0-0", "--seconds", 0.5, "--report", tmp_path / "explained.html")
    assert_all_is_visible(open_page, tmp_path / "explained.html")


def replay_of(kit, tmp_path, policy, env, *options):
    kit(
        "replay",
        policy,
        "--envs",
        save_env(env, tmp_path / "env.pkl"),
        *options,
        "--out",
        tmp_path / "r.html",
    )
    return tmp_path / "r.html"


@pytest.mark.parametrize("width", [420, 1280])
def test_a_deadlock_a_train_without_a_chance_and_a_passed_stop_open_on_their_events(
    kit, tmp_path, open_page, width
):
    trains = [
        train((0, 1), EAST, (0, 9), due=20, stops=[([((0, 4), EAST)], 9, 12)]),
        train((0, 1), EAST, (0, 9), departs=30),
        train((0, 8), WEST, (0, 2), departs=30),
        train((0, 1), EAST, (0, 9), departs=98),
    ]
    forward = "tests.training.user_classes:Holds", drawn_env(LINE, trains), "--observation", "tree"
    page = open_page(replay_of(kit, tmp_path, *forward, "--control", "five-actions"), width)
    for entry, reason in (
        ("Train 2 departed, deadlocked", "can never get past train 1"),
        ("Train 3 could not have arrived", "It may depart at step 98 and needs 8 steps"),
        ("Train 0 missed stop 1", "It passes its stop 1 without a halt"),
    ):
        page.locator("#events button", has_text=entry).click()
        shows(page, "#why", reason)
        box = page.locator("#why").bounding_box()
        assert box["y"] >= 0 and box["y"] + box["height"] <= 720
    shows(page, "#where", "(0, 4)")
    if width == 1280:  # Down to its penalties.
        penalties, panel = (
            page.locator(own).last.bounding_box() for own in ("#train table .bad", "#train-box")
        )
        assert penalties["y"] + penalties["height"] <= panel["y"] + panel["height"] <= 720


def test_a_late_stop_opens_at_that_stop(kit, tmp_path, open_page):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9), due=40, stops=[([((0, 4), EAST)], 2, 3)])])
    page = open_page(replay_of(kit, tmp_path, "shortest-path", env))
    page.locator("#charged button", has_text="reached a stop late").click()
    shows(page, "#where", "(0, 4)")


# For some trains at every third step: the step, the train, and what its panel says.
READ_PANELS = """async (handles) => {
  const panels = [], frame = () => new Promise(requestAnimationFrame);
  const set = (box, value, event) => { box.value = value; box.dispatchEvent(new Event(event)); };
  window.requestAnimationFrame = (draw) => queueMicrotask(() => draw(0));
  await new Promise((done) => setTimeout(done, 100));
  for (const handle of handles) for (let step = 0; step <= scrub.max; step += 7) {
    set(pick, handle, "change"); set(scrub, step, "input");
    await frame();
    const decision = document.getElementById("decision");
    const texts = [where, why, decision?.querySelector("h2"), decision?.querySelector(".chosen")];
    panels.push([step, handle, ...texts.map((own) => own?.textContent ?? "")]);
  }
  return panels;
}"""


@pytest.mark.parametrize("policy", ["ppo", "ppo-dispatch"])
def test_a_reason_is_true_at_the_step_shown(kit, tmp_path, open_page, policy):
    path = replay_of(kit, tmp_path, policy, generate_env(n_agents=30, seed=2, malfunction_interval=60))
    panels = open_page(path).evaluate(READ_PANELS, list(range(30)))
    places = {(step, handle): re.search(r"\((\d+), (\d+)\)", where) for step, handle, where, *_ in panels}
    kinds = set()
    for step, handle, where, why, decided, choice in panels:
        kinds.add(why[:12])
        if "chose to wait" in why:
            assert not where.startswith("broken") and not (
                decided.endswith(f"step {step}") and "Hold" not in choice
            )
        if blocker := re.match(r"It is blocked by train (\d+)", why):
            ours, theirs = places[step, handle], places[step, int(blocker[1])]
            assert theirs and (not ours or sum(abs(int(ours[own]) - int(theirs[own])) for own in (1, 2)) <= 1)
    assert {"It is blocke", "It is broken", "It chose to " if policy == "ppo" else "There is no "} <= kinds


def test_a_lost_trains_links_lead_to_the_claim_and_to_where_it_lost_most_time(kit, tmp_path, open_page):
    for policy, level, fate, words in (
        ("ppo-dispatch", 0, "no room", "A claim by"),
        ("ppo", 2, "under way", "It lost most"),
    ):
        kit("replay", policy, "--episode", f"Test_4/Level_{level}", "--out", tmp_path / "r.html")
        page = open_page(tmp_path / "r.html")
        index = [words in reason for _, reason, _ in page.evaluate(OPEN_EVERY_LOST_TRAIN)].index(True)
        page.locator("#lost button").nth(index).click()
        shows(page, "#why", words)
        step = int(re.findall(r"step (\d+)", page.inner_text("#why"))[-1])
        page.locator("#why .link").first.click()
        page.evaluate("new Promise(requestAnimationFrame)")
        assert step - 1 <= int(page.input_value("#scrub")) <= step
        assert fate == "under way" or "Claim" in page.inner_text("#decision .chosen")


def test_a_clip_is_an_animated_gif(kit, tmp_path):
    kit(
        "replay", "planner", "--suite", "quick", "--episode", "Test_1/Level_3", "--out", tmp_path / "clip.gif"
    )
    with Image.open(tmp_path / "clip.gif") as clip:
        assert clip.n_frames > 30


def test_the_report_compares_policies_and_its_commands_replay_the_worst_episodes(
    kit, tmp_path, open_page, trained_run, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        save_env(generate_env(seed=seed), tmp_path / "my set" / ODD_NAME / f"{seed}.pkl")
    kit(
        "evaluate",
        "planner",
        "random",
        trained_run,
        "--envs",
        "my set",
        "--processes",
        1,
        "--report",
        "report.html",
    )
    page = open_page(tmp_path / "report.html")
    assert page.locator("#odd").count() == 0
    assert ODD_NAME in page.inner_text("#tests")
    assert page.locator("#differences tr").count() == 1 + 3
    assert "jammed" in page.inner_text("#fates")
    assert "(my set) on the compiled twin, with the default rewards" in page.inner_text("body")
    outputs = [shlex.split(command)[-1] for command in page.locator("#worst code").all_inner_texts()]
    assert len(set(outputs)) == len(outputs) == 9
    assert_all_is_visible(open_page, tmp_path / "report.html")
    assert "In points of the score" in page.inner_text("#losses")
    assert "It stands in or behind a circle" in page.inner_text("#fates")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    row = page.locator("#worst tr", has_text="replay random").first
    score = row.locator("td").nth(1).inner_text()
    assert f"score {score}" in kit(*shlex.split(row.locator("code").inner_text())[1:])

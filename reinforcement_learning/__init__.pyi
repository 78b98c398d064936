# Written by `python -m utils.write_stub`, from the settings models. Edit those.
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from flatland.core.env_observation_builder import ObservationBuilder

from reinforcement_learning.api import vector_env as _vector_env
from reinforcement_learning.api.explaining import Explanation
from reinforcement_learning.api.gymnasium_env import FlatlandGymEnv
from reinforcement_learning.api.notebooks import Facts, Replay, Rows
from reinforcement_learning.api.pettingzoo_env import FlatlandParallelEnv
from reinforcement_learning.common.batches import Decisions as Decisions
from reinforcement_learning.common.batches import Transitions as Transitions
from reinforcement_learning.errors import KitError as KitError
from reinforcement_learning.kernels.freezing import kernel as kernel
from reinforcement_learning.learners.bc import BCPolicy as BCPolicy
from reinforcement_learning.learners.buffers.replay_buffer import ReplayBuffer as ReplayBuffer
from reinforcement_learning.learners.dddqn import DDDQNPolicy as DDDQNPolicy
from reinforcement_learning.learners.dmc import DMCPolicy as DMCPolicy
from reinforcement_learning.learners.networks.values import DuelingQNetwork as DuelingQNetwork
from reinforcement_learning.learners.ppg import PPGAgent as PPGAgent
from reinforcement_learning.learners.ppo import PPOAgent as PPOAgent
from reinforcement_learning.observations.builder import RouteObservation as RouteObservation
from reinforcement_learning.observations.builder import TreeObservation as TreeObservation
from reinforcement_learning.policies.planner import Planner as Planner
from reinforcement_learning.policy import Policy as Policy
from reinforcement_learning.training.workers.ray_worker import start_ray as start_ray

__version__: str

class VectorEnv(_vector_env.VectorEnv):
    """Many episodes side by side, with arrays in and out. It needs no torch.

    A suite gives training episodes, never those of `evaluate`. A file keeps its map and timetable, and gets
    new breakdowns. `observation=policy.builder` takes the observation and control of a loaded policy.

    Attributes:
        size: Values in an observation.
        action_count: Actions that a train has.
        action_names: Their names.
        episodes: How many run side by side.
        most_trains: In any one episode.
        parts: The observation's named parts.
        builder: The control with the observation.
    """
    def __init__(
        self,
        *,
        suite: str | None = None,
        ecml_folder: str | Path | None = None,
        tests: str | int | Sequence[int] | None = None,
        envs: str | Path | None = None,
        trains: int | None = None,
        size: str | int | None = None,
        cities: int | None = None,
        scene: int | None = None,
        breakdown_interval: int | None = None,
        breakdown: str | None = None,
        rewards: str | type | None = None,
        trust_files: bool | None = None,
        observation: str | Callable | ObservationBuilder | None = None,
        features: str | Callable | Sequence[str | Callable] | None = None,
        mask: str | Callable | None = None,
        neighbours: int | None = None,
        max_depth: int | None = None,
        control: str | None = None,
        trap_mask: bool | None = None,
        standoff_mask: bool | None = None,
        order_mask: bool | None = None,
        ask_when_clear: bool | None = None,
        congestion_costs: bool | None = None,
        hold_steps: int | None = None,
        hold_steps_off_map: int | None = None,
        seed: int | None = None,
        maps: int | None = None,
        threads: int | None = None,
        penalty_weight: float | None = None,
        arrival_bonus: float | None = None,
        deadlock_penalty: float | None = None,
        track_toll: float | None = None,
        standing_cost: float | None = None,
        blame: float | None = None,
        home_cost: float | None = None,
        claim_weight: float | None = None,
        reward_terms: str | Callable | Sequence[str | Callable] | None = None,
        episodes: int | None = None,
        gamma: float | None = None,
        note_size: int | None = None,
        teacher: str | Path | type | None = None,
    ) -> None:
        """Call `reset` next.

        Args:
            suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
                or several.
            ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
            tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
            envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
            trains: In place of a suite: one generated test with this many trains (20). Or those of
                ecml2026-dense.
            size: Its width and height in cells, such as 40x60. By default 30x30.
            cities: The most cities on its maps. By default 3.
            scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
            breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
                file's. 0 means none.
            breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
                to step 130.
            rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
                their own.
            trust_files: Run the code in a run folder that your kit did not write, and load environment
                files of any classes. Default: False.
            observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
                module:name.
            features: Kernels of your own whose values it sees too, as module:function, with commas between
                them.
            mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
                checkpoint's.
            neighbours: How many other trains the observation neighbours describes. By default 6.
            max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
            control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
                observation's.
            trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
                default on.
            standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
                By default on.
            order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
                on.
            ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
                off.
            congestion_costs: At decision points: choose the best branch with regard to other trains. By
                default on.
            hold_steps: At decision points: how long a hold lasts on the map. By default 3.
            hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
            seed: Seeds the episodes. In training, also the first weights and exploration. Default: 0.
            maps: Maps in each test's pool. Every episode draws a fresh timetable on one. Default: 30.
            threads: Threads for the simulator and the observation. By default as many as pay. Results stay
                the same.
            penalty_weight: Reward shaping: the weight of Flatland's own reward, divided by the step limit.
                Default: 1.0.
            arrival_bonus: Paid when a train arrives. Default: 1.5.
            deadlock_penalty: Charged when a train becomes deadlocked. Default: 4.0.
            track_toll: Charged for a whole step limit on a crowded map, and less for less time or fewer
                trains. Default: 1.0.
            standing_cost: Charged for standing on the map for a whole step limit. Default: 4.0.
            blame: Charged for heading a queue in which another train waits for a whole step limit. Default:
                1.5.
            home_cost: Charged for waiting at home for a whole step limit while it could still arrive, and
                less in a crowd. Default: 0.0.
            claim_weight: Under dispatch: paid for each step of planned cost that a claim saves, less what
                the displaced lose. Default: 0.03.
            reward_terms: Kernels of your own that add to a train's reward at every step, as
                module:function, with commas.
            episodes: How many run side by side. Default: 64.
            gamma: Discount for each environment step. Default: 1.0.
            note_size: Numbers in each decision's note, which come back with its transition. A learner has
                its own size. Default: 0.
            teacher: A POLICY that labels the decisions.
        """

def bundle(
    policy: str | Path | type,
    *,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    effort: Literal["quick", "normal", "contest"] | None = None,
    plan_rounds: int | None = None,
    repair_rounds: int | None = None,
    plan_seconds: float | None = None,
    device: str | None = None,
    lookahead: int | None = None,
    trust_files: bool | None = None,
    out: str | Path,
    platform: Literal["flatland3", "post-ecml2026", "ecml2026"] | None = None,
    flatland: str | None = None,
    total_hours: float | None = None,
    scenario_minutes: float | None = None,
    memory_gib: float | None = None,
    check: bool | None = None,
    rewards: str | type | None = None,
    include: str | Path | Sequence[str | Path] | None = None,
    envs: str | Path | None = None,
) -> Path:
    """Write a self-contained submission. Returns its folder.

    Args:
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        effort: The planner's budget. By default normal, and contest in a bundle.
        plan_rounds: Iterations of LNS that improve the planner's first plan. By default as --effort
            allows.
        repair_rounds: Iterations after each delay. By default as --effort allows.
        plan_seconds: A cap on the time for the first plan. By default none, and 540 under the Redis
            evaluator.
        device: A torch device: cpu, cuda, cuda:1, mps. Default: 'cpu'.
        lookahead: For a policy that samples its actions: simulate so many futures, and follow the best.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        out: A new or empty folder.
        platform: The benchmark: the bundle gets its flatland-rl and its rewards, and keeps to its time.
        flatland: The flatland-rl to pin, 4.2.6 or 4.3.0. By default the benchmark's, where that is
            published.
        total_hours: For all scenarios, in place of the benchmark's.
        scenario_minutes: For one scenario, in place of the benchmark's.
        memory_gib: For the check, in place of the benchmark's.
        check: Install it in a fresh virtual environment, and try it within the benchmark's limits.
            Default: False.
        rewards: Those of the benchmark, where it publishes none: default or ecml2026.
        include: More files or folders to take along, with commas between them.
        envs: For the check, and for trying your own code: an environment file, in place of a generated
            episode.
    """

def compare(
    runs: str | Path | Sequence[str | Path] | Mapping[str, str | Path],
    *,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    rewards: str | type | None = None,
    trust_files: bool | None = None,
    levels: int | None = None,
    seed: int | None = None,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    effort: Literal["quick", "normal", "contest"] | None = None,
    plan_rounds: int | None = None,
    repair_rounds: int | None = None,
    plan_seconds: float | None = None,
    device: str | None = None,
    lookahead: int | None = None,
    engine: Literal["auto", "compiled", "stock"] | None = None,
    processes: int | None = None,
    episode_seconds: float | None = None,
    resume: bool | None = None,
    group_by: str | Sequence[str] | None = None,
    against: str | None = None,
    checkpoint: Literal["best", "last"] | None = None,
    x_axis: Literal["seconds", "decisions", "train_steps", "episodes"] | None = None,
    markdown: str | Path | None = None,
    latex: str | Path | None = None,
    by_test: bool | None = None,
    csv: str | Path | None = None,
    report: str | Path | None = None,
    curves: str | Path | None = None,
) -> Rows:
    """Compare runs over their training seeds. Returns a dict for each group of runs, as `csv` has them.

    `runs` are run folders, or folders of them. Any other POLICY, such as fixed-rule, gets a row too.
    A dict gives each a title of your own, and makes all runs in a folder one group.

    Args:
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
            their own.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        levels: Episodes of each test, by default the suite's own number. With --envs, how often each is
            played.
        seed: Another number gives other episodes of a suite, and other draws of a file. Default: 0.
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        effort: The planner's budget. By default normal, and contest in a bundle.
        plan_rounds: Iterations of LNS that improve the planner's first plan. By default as --effort
            allows.
        repair_rounds: Iterations after each delay. By default as --effort allows.
        plan_seconds: A cap on the time for the first plan. By default none, and 540 under the Redis
            evaluator.
        device: A torch device: cpu, cuda, cuda:1, mps. Default: 'cpu'.
        lookahead: For a policy that samples its actions: simulate so many futures, and follow the best.
        engine: auto is the compiled twin wherever its results are identical to the stock environment's.
            Default: 'auto'.
        processes: How many episodes are played at once. By default one for each core.
        episode_seconds: An episode that takes longer counts as failed, and the others go on.
        resume: Use the finished episodes of an unfinished evaluation again, even if code of your own
            played them. Default: False.
        group_by: Settings, such as policy,learning_rate. By default all that differ, except the seed.
        against: The title of the group that differences are taken from. By default the first.
        checkpoint: Which of each run's checkpoints plays. Default: 'best'.
        x_axis: Of the learning curves. Default: 'seconds'.
        markdown: Write the table, and one by test, here.
        latex: Write the table here, with the file's name as its label.
        by_test: Let the LaTeX table have a row for each test. Default: False.
        csv: Write a row for each group here.
        report: Write a page with the tables and the learning curves here.
        curves: Write the learning curves here, as .svg, .pdf or .csv.
    """

def evaluate(
    policies: str | Path | type | Policy | Sequence[str | Path | type | Policy],
    *,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    rewards: str | type | None = None,
    trust_files: bool | None = None,
    levels: int | None = None,
    seed: int | None = None,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    effort: Literal["quick", "normal", "contest"] | None = None,
    plan_rounds: int | None = None,
    repair_rounds: int | None = None,
    plan_seconds: float | None = None,
    device: str | None = None,
    lookahead: int | None = None,
    engine: Literal["auto", "compiled", "stock"] | None = None,
    processes: int | None = None,
    episode_seconds: float | None = None,
    resume: bool | None = None,
    json: str | Path | None = None,
    csv: str | Path | None = None,
    report: str | Path | None = None,
) -> Rows:
    """Score policies on the same episodes. Returns a dict for each policy and episode, as `csv` has them.

    Args:
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
            their own.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        levels: Episodes of each test, by default the suite's own number. With --envs, how often each is
            played.
        seed: Another number gives other episodes of a suite, and other draws of a file. Default: 0.
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        effort: The planner's budget. By default normal, and contest in a bundle.
        plan_rounds: Iterations of LNS that improve the planner's first plan. By default as --effort
            allows.
        repair_rounds: Iterations after each delay. By default as --effort allows.
        plan_seconds: A cap on the time for the first plan. By default none, and 540 under the Redis
            evaluator.
        device: A torch device: cpu, cuda, cuda:1, mps. Default: 'cpu'.
        lookahead: For a policy that samples its actions: simulate so many futures, and follow the best.
        engine: auto is the compiled twin wherever its results are identical to the stock environment's.
            Default: 'auto'.
        processes: How many episodes are played at once. By default one for each core.
        episode_seconds: An episode that takes longer counts as failed, and the others go on.
        resume: Use the finished episodes of an unfinished evaluation again, even if code of your own
            played them. Default: False.
        json: Write the means, and every episode's result, here.
        csv: Write a row for each policy and episode here.
        report: Write an HTML report here.
    """

def explain(
    policy: str | Path | type | Policy,
    *,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    rewards: str | type | None = None,
    trust_files: bool | None = None,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    effort: Literal["quick", "normal", "contest"] | None = None,
    plan_rounds: int | None = None,
    repair_rounds: int | None = None,
    plan_seconds: float | None = None,
    device: str | None = None,
    seconds: float | None = None,
    report: str | Path | None = None,
) -> Explanation:
    """Say where a policy loses against the best rule, which inputs it needs, and whether to train on.

    A notebook shows the result as a page. It has the attributes `lead`, `inputs` and `page`.

    Args:
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
            their own.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        effort: The planner's budget. By default normal, and contest in a bundle.
        plan_rounds: Iterations of LNS that improve the planner's first plan. By default as --effort
            allows.
        repair_rounds: Iterations after each delay. By default as --effort allows.
        plan_seconds: A cap on the time for the first plan. By default none, and 540 under the Redis
            evaluator.
        device: A torch device: cpu, cuda, cuda:1, mps. Default: 'cpu'.
        seconds: About how long to play. With more, it plays more episodes, and shuffles more inputs.
            Default: 35.
        report: Write a page here.
    """

def export(
    checkpoint: str | Path,
    *,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    onnx: str | Path,
    trust_files: bool | None = None,
) -> Path:
    """Write a checkpoint as an ONNX file, which plays without torch. Returns that file.

    Args:
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        onnx: The file to write.
        trust_files: Run the code in a run folder that your kit did not write. Default: False.
    """

def generate(
    *,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    trust_files: bool | None = None,
    levels: int | None = None,
    seed: int | None = None,
    out: str | Path,
) -> Path:
    """Write episodes as a test folder for the official Redis evaluator. Returns that folder.

    Args:
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        levels: Episodes of each test, by default the suite's own number. With --envs, how often each is
            played.
        seed: Another number gives other episodes of a suite, and other draws of a file. Default: 0.
        out: A new or empty folder.
    """

def gym_env(
    *,
    render_mode: Literal["rgb_array"] | None = None,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    rewards: str | type | None = None,
    trust_files: bool | None = None,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    seed: int | None = None,
    maps: int | None = None,
    penalty_weight: float | None = None,
    arrival_bonus: float | None = None,
    deadlock_penalty: float | None = None,
    track_toll: float | None = None,
    standing_cost: float | None = None,
    blame: float | None = None,
    home_cost: float | None = None,
    claim_weight: float | None = None,
    reward_terms: str | Callable | Sequence[str | Callable] | None = None,
) -> FlatlandGymEnv:
    """A Gymnasium environment in which every step is one asked train's decision.

    Args:
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
            their own.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        seed: Seeds the episodes. In training, also the first weights and exploration. Default: 0.
        maps: Maps in each test's pool. Every episode draws a fresh timetable on one. Default: 30.
        penalty_weight: Reward shaping: the weight of Flatland's own reward, divided by the step limit.
            Default: 1.0.
        arrival_bonus: Paid when a train arrives. Default: 1.5.
        deadlock_penalty: Charged when a train becomes deadlocked. Default: 4.0.
        track_toll: Charged for a whole step limit on a crowded map, and less for less time or fewer
            trains. Default: 1.0.
        standing_cost: Charged for standing on the map for a whole step limit. Default: 4.0.
        blame: Charged for heading a queue in which another train waits for a whole step limit. Default:
            1.5.
        home_cost: Charged for waiting at home for a whole step limit while it could still arrive, and
            less in a crowd. Default: 0.0.
        claim_weight: Under dispatch: paid for each step of planned cost that a claim saves, less what
            the displaced lose. Default: 0.03.
        reward_terms: Kernels of your own that add to a train's reward at every step, as
            module:function, with commas.
    """

def inspect(path: str | Path, *, trust_files: bool | None = None) -> Facts:
    """Describe a checkpoint, a run or environment files. In a notebook, a run shows its learning curve.

    Args:
        trust_files: Load environment files even if they name classes that are not known to be harmless.
            Default: False.
    """

def load_policy(
    policy: str | Path | type,
    *,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    effort: Literal["quick", "normal", "contest"] | None = None,
    plan_rounds: int | None = None,
    repair_rounds: int | None = None,
    plan_seconds: float | None = None,
    device: str | None = None,
    trust_files: bool | None = None,
) -> Policy:
    """Any POLICY, ready to play. Its attribute `builder` is the control and observation that it needs.

    Args:
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        effort: The planner's budget. By default normal, and contest in a bundle.
        plan_rounds: Iterations of LNS that improve the planner's first plan. By default as --effort
            allows.
        repair_rounds: Iterations after each delay. By default as --effort allows.
        plan_seconds: A cap on the time for the first plan. By default none, and 540 under the Redis
            evaluator.
        device: A torch device: cpu, cuda, cuda:1, mps. Default: 'cpu'.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
    """

def parallel_env(
    *,
    render_mode: Literal["rgb_array"] | None = None,
    mask_in_info: bool = False,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    rewards: str | type | None = None,
    trust_files: bool | None = None,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    seed: int | None = None,
    maps: int | None = None,
    penalty_weight: float | None = None,
    arrival_bonus: float | None = None,
    deadlock_penalty: float | None = None,
    track_toll: float | None = None,
    standing_cost: float | None = None,
    blame: float | None = None,
    home_cost: float | None = None,
    claim_weight: float | None = None,
    reward_terms: str | Callable | Sequence[str | Callable] | None = None,
) -> FlatlandParallelEnv:
    """A PettingZoo environment with an agent for each train.

    With `mask_in_info`, an observation is one vector, as SuperSuit needs it, and the infos have the masks.

    Args:
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
            their own.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        seed: Seeds the episodes. In training, also the first weights and exploration. Default: 0.
        maps: Maps in each test's pool. Every episode draws a fresh timetable on one. Default: 30.
        penalty_weight: Reward shaping: the weight of Flatland's own reward, divided by the step limit.
            Default: 1.0.
        arrival_bonus: Paid when a train arrives. Default: 1.5.
        deadlock_penalty: Charged when a train becomes deadlocked. Default: 4.0.
        track_toll: Charged for a whole step limit on a crowded map, and less for less time or fewer
            trains. Default: 1.0.
        standing_cost: Charged for standing on the map for a whole step limit. Default: 4.0.
        blame: Charged for heading a queue in which another train waits for a whole step limit. Default:
            1.5.
        home_cost: Charged for waiting at home for a whole step limit while it could still arrive, and
            less in a crowd. Default: 0.0.
        claim_weight: Under dispatch: paid for each step of planned cost that a claim saves, less what
            the displaced lose. Default: 0.03.
        reward_terms: Kernels of your own that add to a train's reward at every step, as
            module:function, with commas.
    """

def replay(
    policy: str | Path | type | Policy,
    *,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    rewards: str | type | None = None,
    trust_files: bool | None = None,
    levels: int | None = None,
    seed: int | None = None,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    effort: Literal["quick", "normal", "contest"] | None = None,
    plan_rounds: int | None = None,
    repair_rounds: int | None = None,
    plan_seconds: float | None = None,
    device: str | None = None,
    lookahead: int | None = None,
    engine: Literal["auto", "compiled", "stock"] | None = None,
    out: str | Path | None = None,
    episode: str | None = None,
) -> Replay:
    """Play one episode. A notebook shows what this returns as the interactive page.

    Args:
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
            their own.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        levels: Episodes of each test, by default the suite's own number. With --envs, how often each is
            played.
        seed: Another number gives other episodes of a suite, and other draws of a file. Default: 0.
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        effort: The planner's budget. By default normal, and contest in a bundle.
        plan_rounds: Iterations of LNS that improve the planner's first plan. By default as --effort
            allows.
        repair_rounds: Iterations after each delay. By default as --effort allows.
        plan_seconds: A cap on the time for the first plan. By default none, and 540 under the Redis
            evaluator.
        device: A torch device: cpu, cuda, cuda:1, mps. Default: 'cpu'.
        lookahead: For a policy that samples its actions: simulate so many futures, and follow the best.
        engine: auto is the compiled twin wherever its results are identical to the stock environment's.
            Default: 'auto'.
        out: A page (.html), a clip (.gif), or the planned and actual times of every call (.csv).
        episode: Its name in an evaluation, such as Test_3/Level_2. By default the first of those
            chosen.
    """

def train(
    *,
    callback: Callable[[dict[str, Any]], object] | None = None,
    out: str | Path | None = None,
    config: str | Path | None = None,
    resume: str | Path | None = None,
    suite: str | None = None,
    ecml_folder: str | Path | None = None,
    tests: str | int | Sequence[int] | None = None,
    envs: str | Path | None = None,
    trains: int | None = None,
    size: str | int | None = None,
    cities: int | None = None,
    scene: int | None = None,
    breakdown_interval: int | None = None,
    breakdown: str | None = None,
    rewards: str | type | None = None,
    trust_files: bool | None = None,
    observation: str | Callable | ObservationBuilder | None = None,
    features: str | Callable | Sequence[str | Callable] | None = None,
    mask: str | Callable | None = None,
    neighbours: int | None = None,
    max_depth: int | None = None,
    control: str | None = None,
    trap_mask: bool | None = None,
    standoff_mask: bool | None = None,
    order_mask: bool | None = None,
    ask_when_clear: bool | None = None,
    congestion_costs: bool | None = None,
    hold_steps: int | None = None,
    hold_steps_off_map: int | None = None,
    seed: int | None = None,
    maps: int | None = None,
    threads: int | None = None,
    penalty_weight: float | None = None,
    arrival_bonus: float | None = None,
    deadlock_penalty: float | None = None,
    track_toll: float | None = None,
    standing_cost: float | None = None,
    blame: float | None = None,
    home_cost: float | None = None,
    claim_weight: float | None = None,
    reward_terms: str | Callable | Sequence[str | Callable] | None = None,
    policy: str | type | None = None,
    load_policy: str | Path | type | None = None,
    minutes: float | None = None,
    decisions: int | None = None,
    n_episodes: int | None = None,
    concurrent_trains: int | None = None,
    curriculum: float | None = None,
    plays: int | None = None,
    team_weight: float | None = None,
    team_arrivals: float | None = None,
    evaluations: int | None = None,
    n_evaluation_episodes: int | None = None,
    evaluation_tests: str | int | Sequence[int] | None = None,
    held_out: float | None = None,
    final_levels: int | None = None,
    checkpoint_seconds: float | None = None,
    checkpoint_interval: int | None = None,
    save_replay_buffer: bool | None = None,
    restore_replay_buffer: str | Path | None = None,
    keep_checkpoints: bool | None = None,
    num_threads: int | None = None,
    workers: int | None = None,
    stragglers: int | None = None,
    worker_device: str | Sequence[str] | None = None,
    ray: str | None = None,
    gamma: float | None = None,
    eps_start: float | None = None,
    eps_end: float | None = None,
    eps_schedule: Literal["exponential", "linear"] | None = None,
    eps_fraction: float | None = None,
    eps_decay: float | None = None,
    network: str | type | None = None,
    learning_rate: float | None = None,
    hidden_size: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    rollout_size: int | None = None,
    epochs: int | None = None,
    gae_lambda: float | None = None,
    clip: float | None = None,
    value_clip: float | None = None,
    value_coefficient: float | None = None,
    entropy_coefficient: float | None = None,
    max_grad_norm: float | None = None,
    learning_rate_schedule: Literal["constant", "linear"] | None = None,
    clip_schedule: Literal["constant", "linear"] | None = None,
    normalise_observations: bool | None = None,
    normalise_returns: bool | None = None,
    popart: bool | None = None,
    greedy: bool | None = None,
    recurrent_size: int | None = None,
    ewma_decay: float | None = None,
    critic: bool | None = None,
    buffer_size: int | None = None,
    buffer_min_size: int | None = None,
    update_every: int | None = None,
    tau: float | None = None,
    double: bool | None = None,
    n_step: int | None = None,
    prioritised: bool | None = None,
    priority_exponent: float | None = None,
    priority_correction: float | None = None,
    layer_sizes: str | int | Sequence[int] | None = None,
    architecture: Literal["dual", "shared", "detach"] | None = None,
    policy_iterations: int | None = None,
    auxiliary_epochs: int | None = None,
    auxiliary_batch_size: int | None = None,
    auxiliary_learning_rate: float | None = None,
    auxiliary_beta1: float | None = None,
    auxiliary_beta2: float | None = None,
    auxiliary_max_grad_norm: float | None = None,
    true_value_coefficient: float | None = None,
    auxiliary_value_coefficient: float | None = None,
    clone_coefficient: float | None = None,
    reuse: float | None = None,
    history: int | None = None,
    teacher: str | Path | type | None = None,
    teacher_share: float | None = None,
    teacher_fraction: float | None = None,
    attention_size: int | None = None,
    attention_heads: int | None = None,
) -> Path:
    """Train a policy. Returns the run's folder. An interrupt saves the run before it is raised.

    `callback` gets each line of metrics.jsonl as a dict. If it returns True or raises, the run is saved and
    stops. Many defaults follow the learner and the budget: `flatland-kit train --help` shows them.

    Args:
        out: The run's folder. By default a new one under runs/.
        config: A TOML file of settings, named like the flags. Flags win over it.
        resume: Go on with the run in this folder, optionally with a larger budget.
        suite: flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026,
            or several.
        ecml_folder: For the last two: the folder with level_0_scenario_1.pkl and stations.pkl.
        tests: Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3.
        envs: In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv.
        trains: In place of a suite: one generated test with this many trains (20). Or those of
            ecml2026-dense.
        size: Its width and height in cells, such as 40x60. By default 30x30.
        cities: The most cities on its maps. By default 3.
        scene: For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k.
        breakdown_interval: Mean steps between a train's breakdowns, in place of the suite's or the
            file's. 0 means none.
        breakdown: Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100
            to step 130.
        rewards: default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring
            their own.
        trust_files: Run the code in a run folder that your kit did not write, and load environment
            files of any classes. Default: False.
        observation: What a train sees: route (the default), neighbours, tree, dispatch, or your own as
            module:name.
        features: Kernels of your own whose values it sees too, as module:function, with commas between
            them.
        mask: A kernel of your own that forbids actions, as module:function. An empty one removes a
            checkpoint's.
        neighbours: How many other trains the observation neighbours describes. By default 6.
        max_depth: Depth of the tree observation: 1, 2 (the default) or 3.
        control: Who is asked: signals, decision-points, five-actions or dispatch. By default the
            observation's.
        trap_mask: At decision points: forbid a branch on which every way meets an oncoming train. By
            default on.
        standoff_mask: At decision points: forbid a move that leaves two trains no way round each other.
            By default on.
        order_mask: At decision points: forbid a move that closes a circle of waiting trains. By default
            on.
        ask_when_clear: At decision points: also ask a train that has nothing in its way. By default
            off.
        congestion_costs: At decision points: choose the best branch with regard to other trains. By
            default on.
        hold_steps: At decision points: how long a hold lasts on the map. By default 3.
        hold_steps_off_map: At decision points: how long a hold lasts before departure. By default 8.
        seed: Seeds the episodes. In training, also the first weights and exploration. Default: 0.
        maps: Maps in each test's pool. Every episode draws a fresh timetable on one. Default: 30.
        threads: Threads for the simulator and the observation. By default as many as pay. Results stay
            the same.
        penalty_weight: Reward shaping: the weight of Flatland's own reward, divided by the step limit.
            Default: 1.0.
        arrival_bonus: Paid when a train arrives. Default: 1.5.
        deadlock_penalty: Charged when a train becomes deadlocked. Default: 4.0.
        track_toll: Charged for a whole step limit on a crowded map, and less for less time or fewer
            trains. Default: 1.0.
        standing_cost: Charged for standing on the map for a whole step limit. Default: 4.0.
        blame: Charged for heading a queue in which another train waits for a whole step limit. Default:
            1.5.
        home_cost: Charged for waiting at home for a whole step limit while it could still arrive, and
            less in a crowd. Default: 0.0.
        claim_weight: Under dispatch: paid for each step of planned cost that a claim saves, less what
            the displaced lose. Default: 0.03.
        reward_terms: Kernels of your own that add to a train's reward at every step, as
            module:function, with commas.
        policy: The algorithm (ppo, dddqn, ppg, dmc, bc), or a Policy of your own as module:Class.
            Default: 'ppo'.
        load_policy: Start from this checkpoint's weights, observation and learner settings. Flags may
            widen it.
        minutes: Budget in minutes of training. With no budget at all, 3.
        decisions: Budget in decisions. Runs with the same seed then give the same weights.
        n_episodes: Budget in episodes.
        concurrent_trains: About how many trains are simulated side by side. An episode counts as at
            least 4. Default: 4096.
        curriculum: Begin with the first test, and add the others one by one over this share of the
            budget. Default: 0.0.
        plays: Play each episode this often, with the same breakdowns, and reward a play for beating the
            others. Default: 1.
        team_weight: With --plays: each train gets this times its play's score less the mean of the
            other plays. Default: 30.0.
        team_arrivals: With --plays: the weight with which the share of trains that arrived is added to
            that score. Default: 0.05.
        evaluations: Evaluations on separate seeds, spread over the budget. They choose best.pt. 0
            switches them off. Default: 6.
        n_evaluation_episodes: Episodes in each of them. Default: 72.
        evaluation_tests: The tests to evaluate on, if they are not those trained on.
        held_out: The share of the files of --envs that is kept for best.pt and the closing table. By
            default 0.2.
        final_levels: Levels of each test for the closing table. 0 leaves it out. Default: 3.
        checkpoint_seconds: Save last.pt this often. With 0, only at the end and on Ctrl-C. Default:
            60.0.
        checkpoint_interval: Also save after every so many episodes. Default: 0.
        save_replay_buffer: At each save, also write the policy's replay buffer to replay_buffer.pt.
            Default: False.
        restore_replay_buffer: Begin with the replay buffer in this file.
        keep_checkpoints: At each such save, also keep the weights in checkpoints/. Default: True.
        num_threads: Threads for torch. Default: 1.
        workers: Processes that collect while the learner learns. With 0, one process does both in turn.
            Default: 0.
        stragglers: On-policy learners update without waiting for this many of the slowest workers.
            Default: 0.
        worker_device: The workers' torch device, or several with commas between them, which are dealt
            out in turn. Default: 'cpu'.
        ray: Run the workers as Ray actors: a cluster's address, or local.
        gamma: Discount for each environment step.
        eps_start: Epsilon, the probability of a random legal action, at first.
        eps_end: Epsilon in the end.
        eps_schedule: How epsilon falls. Default: 'exponential'.
        eps_fraction: Share of the budget after which epsilon is eps-end. Default: 0.5.
        eps_decay: In place of that schedule: multiply epsilon by this after each episode.
        network: What reads the observation: mlp, attention, or a torch module of your own as
            module:Class. Default: 'mlp'.
        learning_rate: Adam's step size, at first.
        hidden_size: Width of the networks' hidden layers. Default: 64.
        batch_size: Transitions in one gradient step.
        device: A torch device: cpu, cuda, cuda:1, mps. Default: 'cpu'.
        rollout_size: Transitions collected for each update.
        epochs: Passes over them. Default: 1.
        gae_lambda: Applied from one of a train's decisions to its next. Default: 0.95.
        clip: An update gains nothing from changing an action's probability by more than this share.
            Default: 0.2.
        value_clip: Nor from moving a normalised value further than this. Default: 0.5.
        value_coefficient: Weight of the critic's loss. Default: 0.5.
        entropy_coefficient: Weight of the bonus for an undecided policy. Default: 0.003.
        max_grad_norm: 0 switches gradient clipping off.
        learning_rate_schedule: Linear falls to a twentieth over the budget. Default: 'linear'.
        clip_schedule: Linear falls to a twentieth over the budget. Default: 'constant'.
        normalise_observations: Scale each value by its running mean and variance. Default: True.
        normalise_returns: Let the critic predict returns that are scaled likewise. Default: True.
        popart: When that scale moves, adjust the critic so that its predictions stay as they were.
            Default: True.
        greedy: When it plays without learning, take the likeliest action in place of a sampled one.
            Default: False.
        recurrent_size: Width of a GRU that carries each train's state from one decision to the next. 0
            for none. Default: 0.
        ewma_decay: Above 0, clip against a moving average of the weights that decays by this at each
            gradient step. Default: 0.0.
        critic: If False, learn from whole trajectories' returns, kept in a replay memory. Default:
            True.
        buffer_size: Transitions in that memory.
        buffer_min_size: Transitions to collect before learning begins. Default: 5000.
        update_every: Transitions between gradient steps. Default: 256.
        tau: How far the target network moves towards the online one after each gradient step. Default:
            0.02.
        double: Pick the next action with the online network, and value it with the target network.
            Default: True.
        n_step: Decisions over which rewards are summed before the target network takes over. Default:
            4.
        prioritised: Replay transitions in proportion to their last TD error. Default: False.
        priority_exponent: A transition's priority is its TD error to this power. Default: 0.6.
        priority_correction: Exponent of the importance weights at first. It rises to 1 over the budget.
            Default: 0.4.
        layer_sizes: In place of two layers of hidden-size: each hidden layer's width, such as
            128,128,64.
        architecture: The value head has a tower of its own, shares the policy's, or reads it without
            training it. Default: 'dual'.
        policy_iterations: PPO updates before each auxiliary phase. Default: 16.
        auxiliary_epochs: Passes of an auxiliary phase over the stored rollouts. Default: 2.
        auxiliary_batch_size: Transitions in one of its gradient steps. Default: 2048.
        auxiliary_learning_rate: The step size of its own Adam, at first. Default: 0.001.
        auxiliary_beta1: That Adam's decay of the mean gradient. Default: 0.9.
        auxiliary_beta2: That Adam's decay of the mean squared gradient. Default: 0.999.
        auxiliary_max_grad_norm: Its gradient clipping. 0 switches that off. Default: 0.5.
        true_value_coefficient: Weight of the value head's loss in that phase. Default: 1.0.
        auxiliary_value_coefficient: Weight of the auxiliary head's loss. Default: 1.0.
        clone_coefficient: Weight of the KL divergence from the policy as it was before the phase.
            Default: 4.0.
        reuse: How often a transition is learned from, on average.
        history: An LSTM also reads this many of the train's last decisions. Each transition then stores
            them too. Default: 0.
        teacher: The POLICY to imitate. Default: 'planner'.
        teacher_share: The share of decisions in which the teacher drives, at first. Default: 1.0.
        teacher_fraction: Share of the budget over which that falls to 0. Default: 0.5.
        attention_size: Width of what is read from the neighbours. Default: 32.
        attention_heads: How many different questions a train asks of them. Default: 4.
    """

"""Compares Muster's history and usage with the checker's own record of pods. Pure, and with none of Muster's code.

Each function returns what is wrong. `lives` holds a `Life` for each pod's UID, and the rest is as Muster answered.
"""

import itertools
from collections import Counter, defaultdict
from datetime import datetime

PHASES = ("Creating", "Pending", "Initializing", "Running", "Completed", "Deleting", "Deleted")
"""In order, for a workload that nothing disturbs. It may skip some."""
SLACK_SECONDS = 0.5
"""For the rounding of a report's hours."""


def seconds(text):
    return datetime.fromisoformat(text).timestamp() if text else None


def unwatched(lives, gaps):
    """The pods that may have gone in one of the `gaps` of the recorder's watch, which is history's second source."""
    return {uid for uid, life in lives.items() for since, until in gaps if life.gone and since <= life.seen_at <= until}


def check_pods(lives, rows, complete_teams, excused=()):
    """No pod is invented, doubled, misplaced or left running, and every pod that was bound is there unless `excused`.

    Those of `complete_teams` are all there, bound or not, and their ends are exact.
    """
    promised = {uid for uid, life in lives.items() if life.team in complete_teams or (life.node and uid not in excused)}
    counts = Counter(row["id"] for row in rows)
    found = [f"pod {uid} is listed {count} times" for uid, count in counts.items() if count > 1]
    found += [f"pod {life.name} is missing" for uid, life in lives.items() if uid in promised and not counts[uid]]
    for row in rows:
        if not (life := lives.get(row["id"])):
            found.append(f"pod {row['name']} never existed")
            continue
        if life.gone != bool(row.get("deletedAt")):
            found.append(f"pod {life.name} is {'not ' * life.gone}marked deleted")
        told = {"node": row.get("nodeName") or None, "start": seconds(row.get("startedAt"))}
        true = {"node": life.node or None, "start": life.started_at}
        if life.team in complete_teams:
            told["end"], true["end"] = seconds(row.get("completedAt")), life.ended_at
        for what, value in told.items():
            if value != true[what] and (value or row["id"] in promised):
                found.append(f"pod {life.name} has the {what} {value}, not {true[what]}")
    return found


def check_workloads(expected, rows, phases, half_run=()):
    """`expected` gives, by name, the phases that a workload must have had. `phases` gives its history, by id.

    One of `half_run` really did wait again after it had run, so its history may start over once.
    """
    found = []
    by_name = defaultdict(list)
    for row in rows:
        by_name[row["name"]].append(row)
    for name, needed in expected.items():
        if len(own := by_name[name]) != 1:
            found.append(f"workload {name} is listed {len(own)} times")
            continue
        history = phases[own[0]["id"]]
        # A deletion that was missed is found later, and then shows in `deletedAt` alone.
        had = {*history, "Deleted"} if own[0].get("deletedAt") else set(history)
        setbacks = [step for step in itertools.pairwise(history) if not _is_in_order(*step)]
        if setbacks and not (name in half_run and setbacks == [("Running", "Pending")]):
            found.append(f"the history of {name} repeats or misorders phases: {', '.join(history)}")
        if missing := [phase for phase in needed if phase not in had]:
            found.append(f"the history of {name} lacks {', '.join(missing)}: {', '.join(history)}")
    return found


def _is_in_order(before, after):
    return before in PHASES and after in PHASES[PHASES.index(before) + 1 :]


def check_report(lives, rows, end, complete_teams, excused=()):
    """The report up to `end`, by project. It has each pod once unless `excused`, and is exact for `complete_teams`."""
    spared = [lives[uid] for uid in excused if lives[uid].team not in complete_teams]
    found, told = [], {row["group"]["project"]: row for row in rows}
    for team in sorted({life.team for life in lives.values()} | told.keys()):
        ran = [life for life in lives.values() if life.team == team and life.started_at and life.started_at < end]
        row = told.get(team, {"podsStarted": 0, "gpuHours": 0})
        if not len(set(ran) - set(spared)) <= row["podsStarted"] <= len(ran):
            found.append(f"the report has {row['podsStarted']} pods of {team}, not {len(ran)}")
        held = sum(life.gpus * (min(life.ended_at or end, end) - life.started_at) for life in ran)
        if team in complete_teams and abs(row["gpuHours"] * 3600 - held) > SLACK_SECONDS:
            found.append(f"the report has {row['gpuHours'] * 3600:.1f} GPU-seconds of {team}, not {held:.1f}")
    return found


def check_spans(spans, steady, since, until):
    """Fair share's usage: no queue has a moment twice, and a `steady` one has its GPUs from `since` to `until`."""
    found, by_queue = [], defaultdict(list)
    for span in sorted(spans, key=lambda span: span["started"]):
        by_queue[span["pool"], span["queue"]].append(span)
    for (_, queue), own in by_queue.items():
        for first, second in itertools.pairwise(own):
            if second["started"] < first["ended"] - 0.001:
                found.append(f"usage of {queue} counts {first['ended'] - second['started']:.1f} s twice")
    for queue, gpus in steady.items():
        own = [span for span in spans if span["queue"] == queue and span["ended"] > since]
        if not own or max(span["ended"] for span in own) < until:
            found.append(f"usage of {queue} has stopped being written")
            continue
        # Only a span that began before `since` may hold less, while the queue's gangs were starting.
        first, last = min(span["started"] for span in own), max(span["ended"] for span in own)
        least, most = gpus * (last - since), gpus * (last - first)
        if not least - SLACK_SECONDS <= (total := sum(span["gpu_seconds"] for span in own)) <= most + SLACK_SECONDS:
            found.append(f"usage of {queue} is {total:.1f} GPU-seconds, not {least:.1f} to {most:.1f}")
    return found


def check_runs(runs, running):
    """Each gang that has run throughout has one run, which is still open."""
    ends = {name: [run["ended"] for run in runs if run["name"] == name] for name in running}
    return [f"{name} has runs that end at {own}, not one that is open" for name, own in ends.items() if own != [None]]

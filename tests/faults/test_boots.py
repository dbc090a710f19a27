"""When a boot began."""

from dataclasses import replace

import pytest

from nodeward.faults.boots import Boots, kernel_start
from nodeward.model.nodes import Node

OLD = Node("n", "uid", boot_id="old", ready_since=10)


@pytest.mark.parametrize(("up_at", "began"), [(1060, 1030), (1600, 1480), (999, 999)])
def test_the_kernel_starts_before_the_node_reports_and_after_it_went_down(up_at, began):
    assert kernel_start(1000, up_at) == began


@pytest.mark.parametrize(
    ("changes", "began"),
    [
        ({"boot_id": "new"}, 5000),
        ({"boot_id": "new", "ready_since": 2000}, 2000),
        ({"booted_at": 1234}, 1234),
        ({"ready_since": 2000}, 0),
        ({"boot_id": ""}, 0),
    ],
)
def test_only_a_new_boot_id_or_the_schedulers_word_dates_a_boot(changes, began):
    boots = Boots()
    boots.follow("n", None, OLD, 100)
    boots.follow("n", OLD, replace(OLD, **changes), 5000)
    assert boots.began("n") == (began or OLD.ready_since)


def test_the_latest_recalled_time_counts_unless_it_is_in_the_future():
    boots = Boots()
    for at in (50, 20, 9000):
        boots.recall({"n": at}, 100)
    assert boots.began("n") == 50


def test_ready_dates_a_boot_only_if_nobody_watched_and_nothing_better_is_known():
    boots = Boots()
    boots.follow("n", None, seen := replace(OLD, ready_since=80), 100)
    boots.follow("n", seen, replace(seen, ready_since=150), 160)
    assert boots.began("n") == 80
    boots.recall({"n": 20}, 170)
    assert boots.began("n") == 20


def test_a_change_of_ready_is_no_boot_if_a_container_has_run_through_it():
    boots = Boots()
    boots.ran_since("n", 30)
    boots.follow("n", None, replace(OLD, ready_since=80), 100)
    boots.ran_since("n", 0)
    assert boots.began("n") == 30

"""Random edits, runs, kills, concurrent runs, prunes and corruption. Every run must give a clean build's metrics.

SARAUG_STATE_STEPS sets the number of actions, and SARAUG_STATE_SEED the random seed.
"""

import json
import os
import random
import shutil
import signal
import time
from collections import Counter

import yaml
from forked_runs import ForkedCommand
from helpers import build_results, create_small_config

STATE_VALUES = {"epochs": [1, 2], "gamma": [1, 0.5], "seeds": [1, 2], "chip": [True, False], "reuse": [True, False]}


class StoreStateMachine:
    def __init__(self, directory, simulated, seed):
        self.directory, self.random, self.expected_metrics = directory, random.Random(seed), {}
        self.results, self.config_path = directory / "results", directory / "study.yaml"
        shutil.copytree(simulated / "mstar_raw", directory / "data" / "mstar_raw")
        self.chip_path = min((directory / "data" / "mstar_raw" / "17_DEG").rglob("HB*"))
        self.chip_bytes = self.chip_path.read_bytes()
        self.state = {name: values[0] for name, values in STATE_VALUES.items()}
        self.write_inputs()

    def get_config(self, results):
        config = create_small_config(self.directory / "data", results, holdouts=["charlie"], detectors=["softmax"])
        config["seeds"], config["save_every_s"] = self.state["seeds"], 0
        config["recipes"]["brief"] |= {"epochs": self.state["epochs"], "validation_fraction": 0.25}
        config["chipsets"]["train"]["steps"].append({"contrast": {"gammas": [self.state["gamma"]]}})
        if self.state["reuse"]:
            model = results / "models" / "study-plain-compact-lsm-charlie-seed0.safetensors"
            config["chipsets"]["known"] = {"from": "test", "steps": [{"select": {"without_classes": ["charlie"]}}]}
            config["experiments"]["reuse"] = {"checkpoint": str(model), "test_sets": {"known": "known"}}
        return config

    def write_inputs(self):
        self.config_path.write_text(yaml.safe_dump(self.get_config(self.results)))
        self.chip_path.write_bytes(self.chip_bytes) if self.state["chip"] else self.chip_path.unlink(missing_ok=True)

    def start_run(self, subdirectory="first"):
        return ForkedCommand(self.directory / subdirectory, "run", "--cores", "1", "--configfile", self.config_path)

    def check_metrics(self):
        if (key := json.dumps(self.state)) not in self.expected_metrics:
            config = self.get_config(self.directory / "clean")
            built = {name: build_results(config, name) / "metrics" / f"{name}.csv" for name in config["experiments"]}
            self.expected_metrics[key] = {path.name: path.read_text() for path in built.values()}
            shutil.rmtree(self.directory / "clean")
        assert {path.name: path.read_text() for path in self.results.glob("metrics/*.csv")} == self.expected_metrics[
            key
        ]

    def interrupt_run(self, run):
        time.sleep(self.random.uniform(0.2, 2.5))
        if run.process.is_alive():
            os.kill(run.process.pid, self.random.choice([signal.SIGKILL, signal.SIGINT]))
        run.wait_for_exit(expect_success=None)

    def edit_input(self):
        name = self.random.choice(list(STATE_VALUES))
        self.state[name] = next(value for value in STATE_VALUES[name] if value != self.state[name])
        self.write_inputs()

    def run_workflow(self):
        self.start_run().wait_for_exit()
        self.check_metrics()

    def kill_run(self):
        self.interrupt_run(self.start_run())

    def run_concurrently(self):
        first, second = self.start_run(), self.start_run("second")
        self.interrupt_run(second) if self.random.random() < 0.6 else second.wait_for_exit()
        first.wait_for_exit()
        self.check_metrics()

    def prune_store(self):
        ForkedCommand(self.directory, "prune", "--delete", "--configfile", self.config_path).wait_for_exit()

    def corrupt_files(self):
        """Sample the artifact kind before the file, so that the numerous Zarr chunks do not dominate."""
        kinds = [path for path in (*self.results.glob("store/*"), self.results / "metrics") if path.name != "locks"]
        for kind in self.random.sample(sorted(kinds), min(3, len(kinds))):
            if not (paths := [kind] if kind.is_file() else sorted(kind.rglob("*"))):
                continue
            path, corruption = self.random.choice(paths), self.random.choice(["delete", "truncate", "flip"])
            if path.is_dir():
                shutil.rmtree(path)
            elif corruption == "delete":
                path.unlink()
            elif content := bytearray(path.read_bytes()):
                index = self.random.randrange(len(content))
                content[index] ^= 1
                path.write_bytes(content[:index] if corruption == "truncate" else content)


def test_every_successful_run_gives_the_metrics_of_a_clean_build(simulated, tmp_path):
    machine = StoreStateMachine(tmp_path, simulated, int(os.environ.get("SARAUG_STATE_SEED", 0)))
    steps, history = int(os.environ.get("SARAUG_STATE_STEPS", 20)), []
    actions = (
        ["edit_input"] * 3
        + ["corrupt_files"] * 2
        + ["run_workflow"] * 2
        + ["kill_run", "run_concurrently", "prune_store"]
    )
    while len(history) < steps:
        for action in machine.random.sample(actions, len(actions)):
            history.append(action)
            print(len(history), action, machine.state, flush=True)
            getattr(machine, action)()
    machine.run_workflow()
    print(Counter(history))

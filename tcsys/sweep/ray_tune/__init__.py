"""Run the missing trials of a study's sweeps on a private Ray cluster.

In the order in which they come into play:

    job         in the user's process: launches the cluster if trials are missing, and shows their progress
    cluster     builds and runs the command that starts a program on each node, with srun or on this machine
    node_main   that program
    node        cuts Ray off from the outside, and then starts the head node or joins it
    experiment  on the head node: one Tune experiment, which gives each trial to a `trials.TrialRunner` actor
    relay       the trial as Tune sees it, which asks that runner for one epoch at a time

The results come back as files: `experiment` writes each trial's record, and `job` reads it.

This file imports nothing, because `node` must set the environment before Ray or NumPy is imported.
"""

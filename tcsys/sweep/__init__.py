"""Search for a model's best hyperparameters.

A sweep is one model's search. A trial is one training run in it, with one choice of settings.

tcsys makes every decision, and none of these modules imports Ray:

    spaces         which settings may vary, read from tune/*.yaml
    search         each trial's settings (by Optuna's TPE), when it may start, and when it is stopped early
    placement      which core or GPU gets a trial, and whether it starts again after an accident
    trials         training a trial one epoch at a time, and making its record
    sharing        several trials on one GPU
    records        the sweep's folder, from which it resumes and chooses its model
    gpu_faults     whether a GPU is unusable, out of memory, or lost to this process
    gpu_check      whether CUDA graphs train as eager steps do
    gpu_doctor     that check as a job, for `tcsys doctor --gpu`
    messages       what a job's nodes tell the user

Ray starts processes on the allocation's cores and GPUs, and restarts those that die. Ray Tune steps the trials
through their epochs and hands their results to tcsys. Tune's search algorithms, early stopping and checkpoints are
not used. All of that is in `ray_tune`.
"""

"""A study: one YAML file that says what to compute, and the stages that compute it.

study        `Study`, which runs the stages in order
settings     the study file
paths        the files under the study's output folder
inputs       the tracks, guidance and folds that its models are trained and tested on
cubes        the storm-centred fields, for the models that read them
learning     fits the baselines, and sweeps the other models
model_links  the links in models/ to the chosen models
forecasting  forecasts the test storms
results      scores the forecasts, and writes the tables and the report
labels       the notes and the basis that go with those tables
fetch        downloads the tracks and analyses that are missing, with `download`
submit       runs the stages as a chain of SLURM jobs
"""

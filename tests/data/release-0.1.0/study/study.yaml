out: out
tracks: tracks.csv
split: {train: 2014-2017, test: 2018-2019, validation_share: 0.4}
guidance: {source: files, paths: aids.csv, aid: drifting}
cubes: {paths: fields.nc}
plugins: shifted.py
models: [persistence, cliper, gru, correct-convgru-nfm, correct-kalman, correct-shifted]
sweep: {trials: 6, epochs: 4, seeds: 2, spaces: spaces}

# rnn, gru, lstm and lstm-fecam.
# Each setting is a fixed value, a list of choices, {uniform: [low, high]} or {log: [low, high]}.
width: [32, 48, 64, 96]
layers: [1, 2]
dropout: [0, 0.05, 0.1]
batch_size: [128, 256, 512]
learning_rate: {log: [5e-4, 1e-2]}
weight_decay: {log: [1e-3, 0.5]}

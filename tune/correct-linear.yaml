# correct-linear and correct-linear-no-tn.
dropout: {uniform: [0, 0.4]}
batch_size: [64, 128, 256]
learning_rate: {log: [1e-4, 1e-2]}
weight_decay: {log: [1e-2, 10]}

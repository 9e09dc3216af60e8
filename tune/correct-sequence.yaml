# correct-gru, correct-bilstm and correct-transformer, with and without -no-tn.
# A campaign gives few samples, so the space leans to small, well-regularised networks.
width: [8, 16, 32, 64]
layers: [1, 2]
dropout: {uniform: [0, 0.4]}
batch_size: [64, 128, 256]
learning_rate: {log: [3e-4, 1e-2]}
weight_decay: {log: [1e-2, 1]}

# transformer, informer, informer-lstm and lfinformer.
width: [24, 32, 48]
layers: [1, 2]
dropout: [0, 0.05]
batch_size: [128, 256, 512]
learning_rate: {log: [5e-4, 1e-2]}
weight_decay: {log: [1e-3, 0.5]}

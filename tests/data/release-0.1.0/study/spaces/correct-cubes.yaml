width: 4
channels: 2
learning_rate: 0.03

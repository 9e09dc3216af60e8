width: 4
learning_rate: [0.01, 1e30]

degrees: {uniform: [0, 2]}

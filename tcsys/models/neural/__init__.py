"""The neural networks and their training loop.

An attribute that holds weights gives them their name in a saved model, so renaming it stops older models from
loading. The order in which layers are made decides their random initial weights.
"""

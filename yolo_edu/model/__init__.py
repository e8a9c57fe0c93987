"""The network. Read in this order: blocks, head, description, builder, network, fusion, checkpoint."""

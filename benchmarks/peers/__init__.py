"""The reference model on Multi30k, in expframe, OpenNMT-tf and JoeyNMT."""

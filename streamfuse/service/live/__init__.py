"""The live page: what each source and the fusion make of this replica's streams."""

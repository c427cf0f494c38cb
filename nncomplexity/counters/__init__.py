"""The only copy of each cost formula. Counters read a Graph, and import no framework."""

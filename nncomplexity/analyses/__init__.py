"""Further facts about one counted model: border, diagram, cross-check and probe."""

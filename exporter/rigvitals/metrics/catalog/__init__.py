"""The declaration of every metric. Code refers to these, and never spells a name again."""

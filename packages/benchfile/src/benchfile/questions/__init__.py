"""Any multiple-choice file, as questions with their options and keys."""

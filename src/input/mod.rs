//! Files to rows, and rows to prompts.

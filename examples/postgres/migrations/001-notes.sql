CREATE TABLE notes (
  id uuid PRIMARY KEY,
  body text NOT NULL,
  -- Filled in by the worker.
  words integer
);

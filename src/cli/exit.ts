export const EXIT = { ok: 0, failed: 1, refused: 2, wouldChange: 3, locked: 4, interrupted: 130 } as const;

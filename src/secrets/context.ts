// Finds secrets by what stands before them, so that they need be neither known nor long.

const PASSWORD = String.raw`(?:passw(?:or)?d|passphrase|requirepass|masterauth|(?<![a-z])(?:pass|pwd)|secret|token|credentials?|(?:api|access|secret|private|master|account|license|encryption)[_.-]?key|(?:basic|digest)_?auth[\w.]{0,40})`;
const QUOTED = String.raw`(?<=")[^"\n]+|(?<=')[^'\n]+`;
const WORD = String.raw`${QUOTED}|[^\s"'&;]+`;

const after = (lead: string, value: string = WORD, flags: string = "i"): RegExp =>
  new RegExp(`${lead}(${value})`, `dgm${flags}`);

/** The one group of each is the secret. */
const CONTEXTS: readonly RegExp[] = [
  after(String.raw`://[^\s:/@]{0,200}:(?!\d+[/?#,])`, String.raw`[^\s@"']{1,500}(?:@[^\s@/"',]{1,200}){0,5}(?=@)`),
  after(`${PASSWORD}(?:=| = )["']?`),
  after(`${PASSWORD}["']: ?["']`, QUOTED),
  // In a sentence, such as "invalid token: expired", a colon is followed by no secret.
  after(String.raw`^[-+ \t]{0,80}[\w.-]{0,200}${PASSWORD}: +["']?`, String.raw`${QUOTED}|[^\s"'|>].*`),
  after(`(?:_KEY|_SALT|_AUTH|PASS|PASSWORD|SECRET|TOKEN)(?:=|(?<=_[A-Z]+): +)["']?`, WORD, ""),
  after(String.raw`(?<![\w-])--?(?!-|no-|ask-)[\w.-]{0,40}${PASSWORD}["']?,? +["']?(?![-<|])`),
  after(String.raw`\b(?:redis|valkey|keydb)-cli\b.{0,200}? ["']?-a["']?,? +["']?`),
  after(String.raw`\b(?:mysql|mariadb)[\w-]{0,20}["']?,? (?:.{0,200}? )?["']?-p["']?`),
  after(String.raw`\bcurl\b.{0,200}? (?:-u|--user) +["']?[^\s:]{0,200}:`),
  after(`authorization["']?[:=] ?["']?(?:bearer|basic|token) +`),
];

/** A switch, or a reference to a variable or a file. */
const NO_SECRET =
  /^(true|false|yes|no|on|off|none|null|\d|\$+(\{\w+(:?\?.*)?\}|[A-Z_][A-Z\d_]*|\(.*)|\/run\/secrets\/.*)$/;

export const couldBeSecret = (value: string): boolean => value !== "" && !NO_SECRET.test(value) && !isHidden(value);

export type Span = readonly [start: number, end: number];

/** `lead` is what the text follows: the earlier arguments of its command, or its key. */
export function secretSpans(text: string, lead: string = ""): Span[] {
  const whole = lead + text;
  return CONTEXTS.flatMap((context) => [...whole.matchAll(context)]).flatMap((match): Span[] => {
    const [start, end] = match.indices?.[1] ?? [0, 0];
    if (start < lead.length || !couldBeSecret(match[1] ?? "")) return [];
    // An argument or a value of its own needs no quotes to hold a space.
    return [lead && start === lead.length ? [0, text.length] : [start - lead.length, end - lead.length]];
  });
}

export const HIDDEN = "<hidden>";

/** Stands for a hidden value that a diff must still show as changed. */
export const hiddenAs = (label: string): string => HIDDEN.replace(">", `: ${label}>`);

export const isHidden = (text: string): boolean => text.startsWith(HIDDEN.slice(0, -1));

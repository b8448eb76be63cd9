// YAML text into documents, within a limit of nesting.
import { Composer, type CST, type Document, Lexer, LineCounter, Parser } from "yaml";
import { refusal } from "./errors.ts";

export const DEEPEST = 100;
export const TOO_DEEP = `it is nested more than ${DEEPEST} deep.`;
/** The parser's stack also holds the document, and the scalar that it is reading. */
const STACK_BEYOND_DEPTH = 2;

/** Stops at the limit, before the parser has spent memory on the rest. `place` names a line for the refusal. */
export function documentsOf(
  text: string,
  options: ConstructorParameters<typeof Composer>[0],
  place: (line: number) => string,
  lineCounter: LineCounter = new LineCounter(),
): Document.Parsed[] {
  function* tokens(): Generator<CST.Token> {
    const parser = new Parser(lineCounter.addNewLine);
    lineCounter.addNewLine(0);
    for (const lexeme of new Lexer().lex(text)) {
      yield* parser.next(lexeme);
      if (parser.stack.length > DEEPEST + STACK_BEYOND_DEPTH)
        throw refusal(`${place(lineCounter.linePos(parser.offset).line)}: ${TOO_DEEP}`);
    }
    yield* parser.end();
  }
  return [...new Composer(options).compose(tokens())];
}

// gRPC's health check, spoken by a shell, so that neither the app's image nor the sandbox's needs a client.

const PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME = { data: 0, headers: 1, reset: 3, settings: 4 };
const FLAG = { none: 0, endStream: 1, ack: 1, endHeaders: 4 };
const HEADERS = {
  ":method": "POST",
  ":scheme": "http",
  ":path": "/grpc.health.v1.Health/Check",
  ":authority": "localhost",
  "content-type": "application/grpc",
  te: "trailers",
};
/** A message of two bytes, whose `status` is SERVING. */
const SERVING = "0 0 0 0 2 8 1";

/** Nothing here is longer than 127 bytes, so HPACK and Protobuf both give its length in one. */
const sized = (text: string): number[] => [text.length, ...Buffer.from(text)];

const frame = (type: number, flags: number, stream: number, payload: readonly number[] = []): number[] => [
  ...[0, 0, payload.length, type, flags, 0, 0, 0, stream],
  ...payload,
];

const printing = (bytes: readonly number[]): string =>
  `printf '${bytes.map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("")}'`;

/** Its input and output are the connection. It fails unless the service is SERVING. */
export function grpcHealthScript(service: string): string {
  const headers = Object.entries(HEADERS).flatMap(([name, value]) => [0, ...sized(name), ...sized(value)]);
  const message = service ? [0x0a, ...sized(service)] : [];
  const request = [
    ...Buffer.from(PREFACE),
    ...frame(FRAME.settings, FLAG.none, 0),
    ...frame(FRAME.headers, FLAG.endHeaders, 1, headers),
    ...frame(FRAME.data, FLAG.endStream, 1, [0, 0, 0, 0, message.length, ...message]),
  ];
  return `take() { [ $1 = 0 ] || dd bs=1 count=$1 2>/dev/null | od -An -v -tu1; }
${printing(request)}
while set -- $(take 9) && [ $# = 9 ] && [ $1 = 0 ]; do
  body=$(take $(($2 * 256 + $3)))
  case $4:$(($5 & 1)) in
    ${FRAME.settings}:0) ${printing(frame(FRAME.settings, FLAG.ack, 0))} ;;
    ${FRAME.data}:*) data="$data $body"; [ "$(echo $data)" != "${SERVING}" ] || exit 0 ;;
    ${FRAME.headers}:${FLAG.endStream} | ${FRAME.reset}:*) break ;;
  esac
done
exit 1`;
}

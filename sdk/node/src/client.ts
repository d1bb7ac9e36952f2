import { randomUUID } from "node:crypto";

import { Call } from "./call.js";
import { Connection, type Server } from "./connection.js";
import { LocalServer } from "./local.js";
import type { CallFields } from "./types.js";

export interface ClientOptions {
  /** Default: `MIDCALL_URL`, else midcall's default address. */
  url?: string;
  /** A key, or a call's token. Default: `MIDCALL_API_KEY`. */
  key?: string;
  /** How long a lost connection is retried. Default: 5000. */
  retryForMs?: number;
}

export interface LocalOptions extends Pick<ClientOptions, "retryForMs"> {
  /** The addresses that are not public and that tools may reach, as for `--allow`. */
  allow?: string[];
  /** Where the store and the log are kept. Default: under `.midcall`, beside the tools file. */
  stateDir?: string;
}

const RETRY_FOR_MS = 5000;

/** One for the process. Its idle connections do not keep the process alive. */
export class Client {
  #server: Server;
  #connection: Connection;

  constructor(options: ClientOptions = {}) {
    const url = options.url || process.env.MIDCALL_URL || "http://127.0.0.1:7400";
    const key = options.key || process.env.MIDCALL_API_KEY;
    if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
      throw new TypeError(`midcall's URL must be an http:// or https:// URL, not ${JSON.stringify(url)}`);
    }
    if (!key) throw new TypeError("midcall needs a key: pass `key` or set MIDCALL_API_KEY");
    this.#server = { url: url.replace(/\/$/, ""), key };
    this.#connection = new Connection(this.#server, options.retryForMs ?? RETRY_FOR_MS);
  }

  /** Starts midcall on a tools file, or joins the one that another process started. It stops after the last of them. */
  static async local(toolsFile: string, options: LocalOptions = {}): Promise<Client> {
    const server = await LocalServer.open(toolsFile, options.allow ?? [], options.stateDir);
    const client = new Client({ url: server.url, key: server.key });
    client.#server = server;
    client.#connection = new Connection(server, options.retryForMs ?? RETRY_FOR_MS);
    return client;
  }

  get url(): string {
    return this.#server.url;
  }

  get key(): string {
    return this.#server.key;
  }

  async startCall(fields: CallFields = {}): Promise<Call> {
    // With an id, a retry finds the call that its first attempt made.
    const id = fields.id ?? randomUUID();
    const body = JSON.stringify({ ...fields, id });
    const { token } = await this.#connection.json<{ token: string }>({ method: "POST", path: "/v1/calls", body });
    return new Call(this.#connection, id, token);
  }

  /** A call that was started elsewhere. The client's key may be that call's token. */
  call(id: string): Call {
    return new Call(this.#connection, id, null);
  }

  /** Any other route of the API. Gives its JSON. */
  request<T = unknown>(method: string, path: string, body?: unknown): Promise<T> {
    return this.#connection.json({ method, path, body: JSON.stringify(body) }, /^(GET|PUT)$/i.test(method));
  }
}

/** How to reach a daemon. By default that is PADDOCK_URL if it is set, and otherwise the user's own daemon. */
export interface Config {
  /** That of a daemon's TCP listener, such as https://paddock.example.com:7420. */
  url?: string | undefined;
  /** A machine key. With a URL, the default is PADDOCK_KEY. */
  key?: string | undefined;
  /** Holds, as PEM, the only certificates to trust. The default is PADDOCK_CA_FILE, or else Node's. */
  ca_file?: string | undefined;
  /** The directory of a daemon on this machine. The default is PADDOCK_HOME, or else paddock under the XDG state directory. */
  home?: string | undefined;
  /** How often to repeat a call that the daemon had no room for. The default is 3. */
  retries?: number | undefined;
  /** The largest answer to hold in memory. The default is 256 MiB. */
  max_bytes?: number | undefined;
}

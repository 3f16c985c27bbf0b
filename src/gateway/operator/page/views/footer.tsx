import type { Status } from "../../reports.ts";
import { count, duration } from "../../wording.ts";

export function Footer({ status: { version, uptimeMs, store, strict, tables } }: { status: Status }) {
  const inUse = tables.filter(({ size }) => size > 0);
  return (
    <footer class="soft">
      <p>
        gatewarden {version} · up {duration(uptimeMs)} · limits in {store} · strict mode: {strict}
      </p>
      <details>
        <summary>Tables in use</summary>
        {inUse.length === 0 && <p>All tables are empty.</p>}
        {inUse.map(({ name, size, capacity }) => (
          <p key={name}>
            {name}: {count(size)} of {count(capacity)}
          </p>
        ))}
      </details>
    </footer>
  );
}

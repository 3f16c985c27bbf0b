import { render } from "preact";
import { usePlace } from "./state/place.ts";
import { useSession } from "./state/session.ts";
import { Dashboard } from "./views/dashboard.tsx";
import { SignIn } from "./views/sign-in.tsx";

function App() {
  const { isSignedIn, notice } = useSession();
  const [place, go] = usePlace();
  return isSignedIn ? <Dashboard place={place} go={go} /> : <SignIn notice={notice} />;
}

/** The first click may have put another button under the pointer. Only the pager is meant to be clicked in a row. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2 || !(event.target as Element).closest("button:not(.pager *)")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreSecondClick, { capture: true });
render(<App />, document.body);

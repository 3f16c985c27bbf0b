import { afterEach } from "vitest";
import { cleanUp } from "../harness/cleanup.js";

afterEach(cleanUp);

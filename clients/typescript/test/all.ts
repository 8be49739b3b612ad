// internal/clientgen runs these tests, with a daemon and the variables that they read.

import "./connecting.js";
import "./faults.js";
import "./sandboxes.js";
import "./inside.js";

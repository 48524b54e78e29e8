import "./apps.js";
import "./controls.js";
import "./forms.js";
import "./live.js";
import "./posting.js";
import "./theme.js";

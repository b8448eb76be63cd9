// An engine has one edge, so its tests are in one file, and run in turn.
import "./domains.js";
import "./first-server.js";
import "./ingress.js";

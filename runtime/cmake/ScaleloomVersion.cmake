# Read before project(), by the whole project and by the runtime alone.
set(SCALELOOM_VERSION 0.2.0)

// Declared in layouts.py; packed by camera.py.

#pragma struct Cutter
#pragma struct Camera

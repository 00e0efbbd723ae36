// Declared in layouts.py; packed by draw_table.py.

#pragma struct Node
#pragma struct Nodes

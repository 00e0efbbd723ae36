// Declared in layouts.py; packed by channel_block.py.

#pragma struct VolumeChannel
#pragma struct VolumeChannels

package erofs

// BlockSize is the unit of File.Block.
const BlockSize = blockSize

const (
	// Features that a reader must know. Linux has had both since 5.16.
	featureChunks  = 0x4
	featureDevices = 0x8

	deviceSlotSize = 128
	chunkIndexSize = 8
	// withIndexes, in the format of a file's chunks, has each of them name its device.
	withIndexes = 0x20
	// A file's blocks are in one run, so its chunks can be large: 64 MiB.
	chunkBlockBits = 14
	chunkSize      = blockSize << chunkBlockBits
)

// Split returns, in two parts, an image of root that has only its inodes, directories and links. The contents of files are on a
// second device of that many blocks, which Linux is given with the mount option device=. Equal trees give equal bytes.
func Split(root *File, deviceBlocks uint32) (head, rest []byte) {
	table := layOut(root, true)
	const slot = superblockOffset + superblockSize
	head = make([]byte, blockSize)
	super := head[superblockOffset:]
	copy(super, table.superblock(1, uint32(1+table.size/blockSize)))
	le.PutUint32(super[80:], featureChunks|featureDevices)
	le.PutUint16(super[86:], 1)
	le.PutUint16(super[88:], slot/deviceSlotSize)
	le.PutUint32(head[slot+64:], deviceBlocks)
	return head, table.encode(1)
}

func chunksIn(size int64) int64 { return roundUp(size, chunkSize) / chunkSize }

// encodeChunks writes where each chunk of f lies, and returns their format.
func encodeChunks(out []byte, f *File) uint32 {
	for i := range chunksIn(f.Size) {
		index := out[i*chunkIndexSize:]
		le.PutUint16(index[2:], 1)
		le.PutUint32(index[4:], f.Block+uint32(i)<<chunkBlockBits)
	}
	return withIndexes | chunkBlockBits
}

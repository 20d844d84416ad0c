/* Tensors in buckets: each is packed in host memory for one MPI call, or is one NCCL launch on the device. */
#include "dist/exchange.h"

enum { ALIGNMENT = 8, MOST_PER_CALL = 1 << 27 };

/* MPI cannot add 16-bit numbers, and f32 rounds them only once. */
static tg_dtype packed_dtype(const tgi_piece *piece) {
    return piece->summed && tg_dtype_size(piece->dtype) == 2 ? TG_F32 : piece->dtype;
}

/* Copies of different dtypes share a bucket, so each is padded. */
static size_t packed_bytes(const tgi_piece *piece) {
    size_t bytes = piece->count * tg_dtype_size(packed_dtype(piece));
    return piece->summed ? bytes : (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

typedef struct bucket {
    tgi_piece *pieces;
    size_t count, bytes;
} bucket;

static bool travel_together(const tgi_piece *a, const tgi_piece *b) {
    return a->summed == b->summed && (!a->summed || packed_dtype(a) == packed_dtype(b));
}

static bucket first_bucket(const tg_dist *dist, tgi_piece *pieces, size_t count) {
    bucket next = {pieces, 1, packed_bytes(pieces)};
    while (next.count < count && travel_together(pieces, &pieces[next.count]) &&
           next.bytes + packed_bytes(&pieces[next.count]) <= dist->bucket_bytes)
        next.bytes += packed_bytes(&pieces[next.count++]);
    return next;
}

static void reserve_host(tg_dist *dist, tgi_piece *pieces, size_t count) {
    size_t largest = 1;
    for (size_t done = 0; done < count;) {
        bucket next = first_bucket(dist, pieces + done, count - done);
        largest = next.bytes > largest ? next.bytes : largest;
        done += next.count;
    }
    if (largest <= dist->bucket_capacity)
        return;
    tg_free(dist->bucket);
    dist->bucket = tg_allocate(dist->context, largest, 1);
    dist->bucket_capacity = dist->bucket ? largest : 0;
}

static void prepare_device(tg_dist *dist, tgi_piece *pieces, size_t count, double weight) {
    tg_tensor zeros[TG_I64] = {0};
    tg_scope scope = tg_scope_begin(dist->context);
    for (tgi_piece *piece = pieces; piece < pieces + count; piece++) {
        if (piece->summed && weight != 1) {
            if (tg_is_none(zeros[piece->dtype]))
                zeros[piece->dtype] = tg_scalar(dist->context, piece->dtype, 0);
            tg_blend(piece->tensor, weight, zeros[piece->dtype], 0);
        }
        piece->device_data = tg_mutable_data(piece->tensor);
    }
    tg_scope_end(scope);
}

static void scale(void *data, tg_dtype dtype, size_t count, double weight) {
    if (dtype == TG_F32)
        for (size_t i = 0; i < count; i++)
            ((float *)data)[i] *= (float)weight;
    else
        for (size_t i = 0; i < count; i++)
            ((double *)data)[i] *= weight;
}

static void send_bucket(tg_dist *dist, bucket packed) {
    bool summed = packed.pieces->summed;
    tg_dtype dtype = packed_dtype(packed.pieces);
    MPI_Datatype type = dtype == TG_F32 ? MPI_FLOAT : dtype == TG_F64 ? MPI_DOUBLE : MPI_INT64_T;
    for (size_t done = 0; done < packed.bytes; done += MOST_PER_CALL) { /* MPI counts in int. */
        size_t bytes = packed.bytes - done < MOST_PER_CALL ? packed.bytes - done : MOST_PER_CALL;
        char *data = dist->bucket + done;
        if (summed)
            (void)MPI_OK(dist, MPI_Allreduce, MPI_IN_PLACE, data, (int)(bytes / tg_dtype_size(dtype)), type, MPI_SUM,
                         dist->comm);
        else
            (void)MPI_OK(dist, MPI_Bcast, data, (int)bytes, MPI_BYTE, 0, dist->comm);
    }
}

static void exchange_through_host(tg_dist *dist, bucket next, double weight) {
    const tgi_piece *end = next.pieces + next.count;
    bool summed = next.pieces->summed;
    char *at = dist->bucket;
    for (const tgi_piece *piece = next.pieces; piece < end && (summed || dist->rank == 0); piece++) {
        tg_read(piece->tensor, packed_dtype(piece), at, piece->count);
        if (summed && weight != 1)
            scale(at, packed_dtype(piece), piece->count, weight);
        at += packed_bytes(piece);
    }
    send_bucket(dist, next);
    at = dist->bucket;
    for (const tgi_piece *piece = next.pieces; piece < end; piece++) {
        tg_write(piece->tensor, packed_dtype(piece), at, piece->count);
        at += packed_bytes(piece);
    }
}

bool tgi_exchange(tg_dist *dist, tgi_piece *pieces, size_t count, double weight) {
    bool on_device = TGI_HAS_NCCL && dist->nccl;
    if (dist->rank_count == 1 && !on_device)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        pieces[i].dtype = tg_dtype_of(pieces[i].tensor);
        pieces[i].count = tg_numel(pieces[i].tensor);
    }
    if (on_device)
        prepare_device(dist, pieces, count, weight);
    else
        reserve_host(dist, pieces, count);
    if (!tgi_agree(dist, "begins an exchange"))
        return false;
    for (size_t done = 0; done < count;) {
        bucket next = first_bucket(dist, pieces + done, count - done);
        if (TGI_HAS_NCCL && on_device)
            tgi_nccl_exchange(dist, next.pieces, next.count);
        else
            exchange_through_host(dist, next, weight);
        done += next.count;
    }
    return tgi_agree(dist, "ends an exchange");
}

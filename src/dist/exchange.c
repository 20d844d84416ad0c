/* Tensors in buckets: each is packed in host memory for one MPI call, or is one NCCL launch on the device. */
#include "dist/nccl.h"

enum { ALIGNMENT = 8, MOST_PER_CALL = 1 << 27 };

/* Copies of different dtypes share a bucket, so each is padded. */
static size_t packed_bytes(const tgi_piece *piece) {
    size_t bytes = piece->count * tg_dtype_size(tgi_sent_dtype(piece));
    return piece->summed ? bytes : (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool travel_together(const tgi_piece *a, const tgi_piece *b) {
    return a->summed == b->summed && (!a->summed || tgi_sent_dtype(a) == tgi_sent_dtype(b));
}

tgi_bucket tgi_first_bucket(tgi_piece *pieces, size_t count, size_t limit) {
    tgi_bucket next = {pieces, 1, packed_bytes(pieces)};
    while (next.count < count && travel_together(pieces, &pieces[next.count]) &&
           next.bytes + packed_bytes(&pieces[next.count]) <= limit)
        next.bytes += packed_bytes(&pieces[next.count++]);
    return next;
}

static void reserve_host(tg_dist *dist, tgi_piece *pieces, size_t count) {
    size_t largest = 1;
    for (size_t done = 0; done < count;) {
        tgi_bucket next = tgi_first_bucket(pieces + done, count - done, dist->bucket_bytes);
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
    for (tgi_piece *piece = pieces; piece < pieces + count; piece++) {
        tg_dtype dtype = tgi_sent_dtype(piece);
        piece->sent = dtype == piece->dtype ? piece->tensor : tg_cast(piece->tensor, dtype);
        if (piece->summed && weight != 1) {
            if (tg_is_none(zeros[dtype]))
                zeros[dtype] = tg_scalar(dist->context, dtype, 0);
            tg_blend(piece->sent, weight, zeros[dtype], 0);
        }
        piece->device_data = tg_mutable_data(piece->sent);
    }
}

static void finish_on_device(tg_dist *dist, const tgi_piece *pieces, size_t count) {
    if (TGI_HAS_NCCL)
        tgi_nccl_join(dist);
    for (const tgi_piece *piece = pieces; piece < pieces + count; piece++)
        if (tgi_sent_dtype(piece) != piece->dtype)
            tg_assign(piece->tensor, piece->sent);
}

static void scale(void *data, tg_dtype dtype, size_t count, double weight) {
    if (dtype == TG_F32)
        for (size_t i = 0; i < count; i++)
            ((float *)data)[i] *= (float)weight;
    else
        for (size_t i = 0; i < count; i++)
            ((double *)data)[i] *= weight;
}

static void send_bucket(tg_dist *dist, tgi_bucket packed) {
    bool summed = packed.pieces->summed;
    tg_dtype dtype = tgi_sent_dtype(packed.pieces);
    MPI_Datatype type = dtype == TG_F32 ? MPI_FLOAT : dtype == TG_F64 ? MPI_DOUBLE : MPI_INT64_T;
    for (size_t done = 0; done < packed.bytes; done += MOST_PER_CALL) { /* MPI counts in int. */
        size_t bytes = packed.bytes - done < MOST_PER_CALL ? packed.bytes - done : MOST_PER_CALL;
        char *data = dist->bucket + done;
        if (summed)
            tgi_reduce(dist, data, (int)(bytes / tg_dtype_size(dtype)), type, MPI_SUM);
        else
            tgi_broadcast(dist, data, bytes, 0);
    }
}

/* False if the group is closed. */
static bool exchange_through_host(tg_dist *dist, tgi_bucket next, double weight) {
    const tgi_piece *end = next.pieces + next.count;
    bool summed = next.pieces->summed;
    char *at = dist->bucket;
    for (const tgi_piece *piece = next.pieces; piece < end && (summed || dist->rank == 0); piece++) {
        tg_read(piece->tensor, tgi_sent_dtype(piece), at, piece->count);
        if (summed && weight != 1)
            scale(at, tgi_sent_dtype(piece), piece->count, weight);
        at += packed_bytes(piece);
    }
    /* If rank 0 could not read a tensor, the bucket holds stale bytes, which must not reach the others' models. */
    if (!summed && !tgi_agree(dist, "has packed a bucket"))
        return false;
    send_bucket(dist, next);
    at = dist->bucket;
    for (const tgi_piece *piece = next.pieces; piece < end; piece++) {
        tg_write(piece->tensor, tgi_sent_dtype(piece), at, piece->count);
        at += packed_bytes(piece);
    }
    return !dist->closed;
}

bool tgi_exchange(tg_dist *dist, tgi_piece *pieces, size_t count, double weight) {
    bool on_device = TGI_HAS_NCCL && dist->nccl;
    if (dist->rank_count == 1 && !on_device)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        pieces[i].dtype = tg_dtype_of(pieces[i].tensor);
        pieces[i].count = tg_numel(pieces[i].tensor);
    }
    tg_scope scope = tg_no_grad_begin(dist->context);
    if (on_device)
        prepare_device(dist, pieces, count, weight);
    else
        reserve_host(dist, pieces, count);
    bool agreed = tgi_agree(dist, "begins an exchange");
    for (size_t done = 0; agreed && done < count;) {
        tgi_bucket next = tgi_first_bucket(pieces + done, count - done, dist->bucket_bytes);
        if (TGI_HAS_NCCL && on_device)
            tgi_nccl_send(dist, next.pieces, next.count);
        else
            agreed = exchange_through_host(dist, next, weight);
        done += next.count;
    }
    if (agreed && on_device)
        finish_on_device(dist, pieces, count);
    tg_scope_end(scope);
    return agreed && tgi_agree(dist, "ends an exchange");
}

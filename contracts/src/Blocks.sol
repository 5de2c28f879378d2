// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Members} from "./Members.sol";
import {Block, Records, Seat, Share, SignedSettlement, Terms} from "./Records.sol";
import {Settlements} from "./Settlements.sol";
import {Signatures} from "./Signatures.sol";
import {Job, JobState, Storage, chainTime} from "./Storage.sol";

/// @title Proof of training quality: the quorum, the election and the chain of blocks
library Blocks {
    uint256 private constant COMMITTEE = 16;
    uint32 private constant UNSCORED = type(uint32).max;
    uint256 private constant LEAD_DELAY = 5 seconds;
    uint256 private constant CLOCK_SKEW = 60 seconds;

    /// @dev `votes` holds only the signatures that counted.
    event BlockCommitted(
        bytes32 indexed job,
        uint64 indexed number,
        bytes32 hash,
        bytes32 parent,
        address leader,
        Block block_,
        bytes[] votes,
        uint64 time
    );
    event BlockProposed(bytes32 indexed job, Block block_, bytes[] votes, uint64 time);

    /// @notice The block belongs to job {found}, not to job {job}.
    error WrongJob(bytes32 job, bytes32 found);
    /// @notice The block's time, {time}, is not between the job's opening, {opened}, and its deadline, {deadline}.
    error BadBlockTime(uint64 time, uint64 opened, uint64 deadline);
    /// @notice The block of job {job} has {votes} valid votes of the committee, and needs {needed}.
    error NoQuorum(bytes32 job, uint256 votes, uint256 needed);
    /// @notice {sender} may not send this block: it is not on the committee, or is expelled or unscored.
    error NotLeader(address sender);
    /// @notice {sender} did not win the election. With rank {rank} it may send the block from {turn}, if nobody has by then.
    error NotYourTurn(address sender, uint256 rank, uint256 turn);
    /// @notice {sender} did not win the election. Its turn comes only after the block of job {job} was proposed on the chain.
    error NotProposed(address sender, bytes32 job);
    /// @notice The block of job {job} was already proposed, at {time}.
    error AlreadyProposed(bytes32 job, uint64 time);

    function propose(Storage storage s, Terms calldata terms, Block calldata block_, bytes[] calldata votes) external {
        Job storage job = Settlements.requireOpen(s, terms);
        if (job.proposed != 0) revert AlreadyProposed(terms.job, job.proposed);
        _requireFits(terms, block_, job.opened);
        // The winner must be able to send this very block for as long as anyone else could send another.
        if (block_.expiry < terms.deadline) revert Signatures.SignatureExpired(block_.expiry, terms.deadline);
        job.proposed = chainTime();
        emit BlockProposed(terms.job, block_, _requireQuorum(s, _committee(terms), block_, votes), chainTime());
    }

    function commit(
        Storage storage s,
        Terms calldata terms,
        Block calldata block_,
        bytes[] calldata votes,
        SignedSettlement[] calldata settlements
    ) external {
        _end(s, terms, block_);
        bytes[] memory counted = _requireQuorum(s, _committee(terms), block_, votes);
        _requireTurn(s, terms, block_.shares);
        _link(s, block_, counted);
        Settlements.settleAll(s, terms, settlements);
    }

    function _end(Storage storage s, Terms calldata terms, Block calldata block_) private {
        Job storage job = Settlements.requireOpen(s, terms);
        _requireFits(terms, block_, job.opened);
        job.state = JobState.Committed;
        s.cached[terms.fingerprint] = terms.job;
        for (uint256 i = 0; i < block_.shares.length; ++i) {
            Members.credit(s, terms.seats[i].provider, block_.shares[i]);
        }
    }

    function _link(Storage storage s, Block calldata block_, bytes[] memory votes) private {
        bytes32 parent = s.head;
        s.head = keccak256(abi.encode(parent, ++s.height, s.jobs[block_.job].terms, Records.hash(block_), msg.sender));
        emit BlockCommitted(block_.job, s.height, s.head, parent, msg.sender, block_, votes, chainTime());
    }

    function _requireFits(Terms calldata terms, Block calldata block_, uint64 opened) private view {
        if (block_.job != terms.job) revert WrongJob(terms.job, block_.job);
        Members.requireLength("list of shares", block_.shares.length, terms.seats.length, terms.seats.length);
        Signatures.requireFresh(block_.expiry);
        if (block_.time + CLOCK_SKEW < opened || block_.time > terms.deadline) {
            revert BadBlockTime(block_.time, opened, terms.deadline);
        }
    }

    /// @dev More than two thirds of the committee. Expulsion and revocation never lower that number.
    function _requireQuorum(Storage storage s, Seat[] calldata committee, Block calldata block_, bytes[] calldata votes)
        private
        view
        returns (bytes[] memory counted)
    {
        (bytes[] memory bySeat, uint256 count) =
            _votesBySeat(s, committee, Signatures.digest(s, Records.hash(block_)), votes);
        uint256 needed = 2 * committee.length / 3 + 1;
        if (count < needed) revert NoQuorum(block_.job, count, needed);
        counted = new bytes[](count);
        for (uint256 seat = committee.length; count > 0; --seat) {
            if (bySeat[seat - 1].length != 0) counted[--count] = bySeat[seat - 1];
        }
    }

    function _votesBySeat(Storage storage s, Seat[] calldata committee, bytes32 digest, bytes[] calldata votes)
        private
        view
        returns (bytes[] memory bySeat, uint256 count)
    {
        bySeat = new bytes[](committee.length);
        for (uint256 i = 0; i < votes.length; ++i) {
            address voter = Signatures.signer(digest, votes[i]);
            uint256 seat = _seatHeldBy(s, committee, voter);
            if (seat < committee.length && bySeat[seat].length == 0) {
                bySeat[seat] = votes[i];
                ++count;
            }
        }
    }

    /// @dev Each rank waits LEAD_DELAY longer, counted from the proposal, whose time is the chain's own.
    function _requireTurn(Storage storage s, Terms calldata terms, Share[] calldata shares) private view {
        Seat[] calldata committee = _committee(terms);
        uint256 own = _seatHeldBy(s, committee, msg.sender);
        if (own == committee.length || shares[own].expelled) revert NotLeader(msg.sender);
        if (!terms.election) return;
        if (!_isCandidate(shares, own)) revert NotLeader(msg.sender);
        uint256 rank = _rank(committee, shares, own);
        if (rank == 0) return;
        uint64 proposed = s.jobs[terms.job].proposed;
        if (proposed == 0) revert NotProposed(msg.sender, terms.job);
        uint256 turn = proposed + rank * LEAD_DELAY;
        if (chainTime() < turn) revert NotYourTurn(msg.sender, rank, turn);
    }

    /// @dev The seat of the active provider whose current address this is, or the committee's size.
    function _seatHeldBy(Storage storage s, Seat[] calldata committee, address account)
        private
        view
        returns (uint256 seat)
    {
        uint64 provider = Members.acting(s, account, Members.PROVIDER);
        while (seat < committee.length && s.numberAt[committee[seat].provider] != provider) ++seat;
    }

    /// @dev Candidates rank by score, then by their seat's address.
    function _rank(Seat[] calldata committee, Share[] calldata shares, uint256 own)
        private
        pure
        returns (uint256 rank)
    {
        uint32 ownScore = shares[own].score;
        for (uint256 i = 0; i < committee.length; ++i) {
            uint32 score = shares[i].score;
            bool ahead = score < ownScore || (score == ownScore && committee[i].provider < committee[own].provider);
            if (ahead && _isCandidate(shares, i)) ++rank;
        }
    }

    function _committee(Terms calldata terms) private pure returns (Seat[] calldata) {
        return terms.seats[:terms.seats.length < COMMITTEE ? terms.seats.length : COMMITTEE];
    }

    function _isCandidate(Share[] calldata shares, uint256 seat) private pure returns (bool) {
        return !shares[seat].expelled && (shares[seat].score != UNSCORED || shares.length == 1);
    }
}
